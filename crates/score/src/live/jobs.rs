//! What Debian's stock programs are given to do on a board: a few seconds of its time each.

use crate::Set;

const SQL: &str = "create table t(id integer primary key, name text, score real);
    create index by_name on t(name);
    with recursive n(i) as (select 1 union all select i + 1 from n where i < 15000)
        insert into t select i, printf('%x', i * 7919 % 10007), i / 3.0 from n;
    update t set name = upper(name) where name like '%e%';
    select count(*), sum(length(a.name || b.score)) from t a join t b on a.name = b.name;
    select substr(name, 1, 2), avg(score), max(id) from t group by 1 order by 2 desc limit 3;
    delete from t where id % 3 = 0;";

const PERL: &str = r#"my %seen;
    sub depth { my $n = shift; $n < 2 ? 1 : depth($n - 1) + depth($n - 2) }
    for my $round (1 .. 150) {
        my $text = join " ", map { sprintf "w%x=%.2f", $_ * $round % 977, $_ / 7 } 1 .. 100;
        $text =~ s/(\d+)\.(\d)/$2,$1/g;
        $seen{lc $_}++ for split /\W+/, $text;
        my @top = sort { $seen{$b} <=> $seen{$a} or $a cmp $b } grep { /^w1/ } keys %seen;
        eval "depth(9) + $round" or die;
    }
    print scalar keys %seen;"#;

#[derive(Clone, Copy, Debug)]
pub struct Job {
    pub name: &'static str,
    pub set: Set,
    pub package: &'static str,
    /// They may name the files of [`crate::qemu::inputs`].
    pub args: &'static [&'static str],
}

pub const JOBS: [Job; 3] = [
    Job { name: "bzip2", set: Set::Tuning, package: "bzip2", args: &["-1", "-c", "numbers"] },
    Job { name: "perl", set: Set::Tuning, package: "perl-base", args: &["-e", PERL] },
    Job { name: "sqlite3", set: Set::HeldOut, package: "sqlite3", args: &[":memory:", SQL] },
];
