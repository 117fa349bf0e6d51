// compiled.cpp: input for the C++ compiler, with enough templates for a second or two of its time.
#include <algorithm>
#include <functional>
#include <map>
#include <sstream>
#include <string>
#include <unordered_map>
#include <vector>

template <class Key> std::string commonest(const std::string &text, std::size_t limit)
{
	std::istringstream input(text);
	std::unordered_map<Key, int> counts;
	for (Key key; input >> key;)
		counts[key]++;
	std::vector<std::pair<Key, int>> sorted(counts.begin(), counts.end());
	std::stable_sort(sorted.begin(), sorted.end(),
			 [](const auto &a, const auto &b) { return a.second > b.second; });
	sorted.resize(std::min(limit, sorted.size()));
	std::ostringstream output;
	for (const auto &[key, count] : std::map<Key, int>(sorted.begin(), sorted.end()))
		output << key << ' ' << count << '\n';
	return output.str();
}

std::vector<std::function<std::string(const std::string &, std::size_t)>> summaries = {
	commonest<std::string>,
	commonest<double>,
	commonest<long>,
};
