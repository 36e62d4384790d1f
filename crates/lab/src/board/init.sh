#!/.lab/busybox sh
# The first process of a board. It runs /.lab/commands, and sends the results over the console as
# one tar archive: when the commands end, or when the host runs out of patience and sends a line.

/.lab/busybox mkdir -p /bin /dev /proc /sys /tmp /job /out
/.lab/busybox --install -s /bin
export PATH=/bin:/usr/bin:/sbin:/usr/sbin:/job HOME=/root
chmod 755 /
chmod 1777 /tmp /out
mount -t proc proc /proc
mount -t sysfs sysfs /sys
mount -t devtmpfs devtmpfs /dev
dmesg -n 1
stty raw -echo

send_results() {
    mkdir /.lab/sending 2>/dev/null || return
    mkdir -p /out
    tar -C / -cf /.lab/results out .lab/run
    echo "@@results $(stat -c %s /.lab/results)"
    cat /.lab/results
}

mkdir /.lab/run
cd /job
# A shell ignores SIGINT in its background jobs, so the commands get the foreground.
(read -r line && send_results) </dev/console &
sh /.lab/commands </dev/null >/.lab/run/stdout 2>/.lab/run/stderr
echo $? >/.lab/run/status
send_results
sleep 100000
