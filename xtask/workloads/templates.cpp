// Slow to compile, as real C++ is.
#include <algorithm>
#include <future>
#include <iostream>
#include <map>
#include <regex>
#include <variant>

using Value = std::variant<long, double, std::string, std::vector<std::string>>;

int main(int argc, char **argv) {
    std::map<std::string, Value> values;
    std::regex pair("(\\w+)=(.*)");
    for (std::string argument : std::vector<std::string>(argv, argv + argc)) {
        std::smatch match;
        if (std::regex_match(argument, match, pair)) values[match[1]] = match[2].str();
    }
    auto keys = std::async([&] {
        std::vector<std::string> all;
        for (auto &[key, value] : values) all.push_back(key);
        std::stable_sort(all.begin(), all.end(), std::greater<>());
        return all;
    });
    for (auto &key : keys.get()) std::cout << key << '\n';
}
