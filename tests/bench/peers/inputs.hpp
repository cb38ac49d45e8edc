// The workloads' inputs. Inputs.java draws the same numbers.
#pragma once

#include <cmath>
#include <cstdint>
#include <fstream>
#include <map>
#include <sstream>
#include <stdexcept>
#include <string>
#include <vector>

constexpr std::uint64_t KiB = 1 << 10, MiB = 1 << 20, GiB = 1 << 30;

// SplitMix64, which is also what Java's SplittableRandom is.
struct Random {
  std::uint64_t state;
  std::uint64_t next() {
    auto z = state += 0x9e3779b97f4a7c15;
    z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9;
    z = (z ^ z >> 27) * 0x94d049bb133111eb;
    return z ^ z >> 31;
  }
  std::uint64_t below(std::uint64_t bound) { return (next() >> 1) % bound; }
  std::uint64_t size(std::uint64_t low, std::uint64_t high) {
    return low * std::pow(double(high) / low, (next() >> 11) * 0x1p-53);
  }
};

struct Draw {
  std::uint32_t size, victim;
};

constexpr std::size_t kDraws = 1 << 20;

inline std::vector<Draw> draw(std::uint64_t seed, std::size_t live, std::uint64_t largest) {
  Random random{seed};
  std::vector<Draw> draws(kDraws);
  for (auto& entry : draws) {
    entry.size = random.size(256, largest);
    entry.victim = random.below(live);
  }
  return draws;
}

struct Trace {
  struct Row {
    bool allocates;
    std::size_t block, stream;
    std::uint64_t size;
  };
  std::vector<Row> rows;
  std::size_t blocks = 0;
  // Whether each stream is the default one.
  std::vector<bool> streams;
  std::uint64_t peak = 0;

  explicit Trace(const std::string& path) {
    std::ifstream file(path);
    std::string line;
    if (!std::getline(file, line)) throw std::runtime_error("cannot read " + path);
    std::map<std::string, std::size_t> block_at, stream_named;
    std::uint64_t live = 0;
    while (std::getline(file, line)) {
      std::istringstream cells(line);
      std::string cell[6];
      for (auto& text : cell) std::getline(cells, text, ',');
      if (cell[2] == "allocate failure") continue;
      // This handle names another stream in each thread.
      auto [stream, is_new] = stream_named.try_emplace(cell[5] == "0x2" ? cell[0] : cell[5], streams.size());
      if (is_new) streams.push_back(std::stoull(cell[5], nullptr, 16) == 0);
      bool allocates = cell[2] == "allocate";
      if (allocates) block_at[cell[3]] = blocks++;
      std::uint64_t size = std::stoull(cell[4]);
      rows.push_back({allocates, block_at.at(cell[3]), stream->second, size});
      live += allocates ? size : -size;
      peak = std::max(peak, live);
    }
  }
};
