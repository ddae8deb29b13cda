#pragma once

// A crowd on a square: people come in at the sides, walk round a fountain, give way to each other, and leave.

#include <numbers>

#include "trajectory/recording.hpp"

namespace example::trajectory {

class Crowd {
 public:
  explicit Crowd(std::uint64_t seed, std::uint64_t stream) : random_(seed, stream) {}

  Recording record(const std::string& name, Index frames) {
    Recording recording{name, {}};
    for (Index frame = 0; frame < frames; ++frame) {
      if (random_.uniform() < kArrivalsPerFrame) {
        walkers_.push_back(arrival(recording.tracks.size()));
        recording.tracks.push_back({std::to_string(recording.tracks.size() + 1), {}});
      }
      for (int i = 0; i < kTicksPerFrame; ++i) tick();
      std::erase_if(walkers_, [](const Walker& walker) { return walker.at.length() > kRadius + 0.5; });
      for (const Walker& walker : walkers_) {
        const Point error{kSensorNoise * random_.normal(), kSensorNoise * random_.normal()};
        if (random_.uniform() > kMissedShare)
          recording.tracks[walker.track].sightings.push_back({frame, walker.at + error, static_cast<double>(frame)});
      }
    }
    return recording;
  }

 private:
  // In metres and seconds.
  static constexpr double kRadius = 10;
  static constexpr double kTick = 0.1;
  static constexpr int kTicksPerFrame = 4;
  static constexpr double kArrivalsPerFrame = 0.3;
  static constexpr double kSensorNoise = 0.015;
  static constexpr double kMissedShare = 0.01;

  struct Walker {
    std::size_t track;
    Point at;
    Point velocity;
    double heading;
    double speed;
    double turn_rate;
  };

  static Point towards(double angle) { return {std::cos(angle), std::sin(angle)}; }

  Walker arrival(std::size_t track) {
    const double side = random_.uniform(0, 2 * std::numbers::pi);
    const double heading = side + std::numbers::pi + random_.uniform(-0.6, 0.6);
    const double speed = random_.uniform(0.7, 1.6);
    return {track, towards(side) * kRadius, towards(heading) * speed, heading, speed, random_.uniform(-0.15, 0.15)};
  }

  /// Pushes away from where something will be in a second.
  static Point avoidance(const Walker& walker, Point at, Point velocity, double size) {
    const Point away = walker.at - at + (walker.velocity - velocity);
    const double distance = std::max(away.length(), 0.05);
    return away * (std::min(2.0, std::exp((size - distance) / 0.4)) / distance);
  }

  void tick() {
    for (Walker& walker : walkers_) {
      if (random_.uniform() < 0.04 * kTick) walker.turn_rate = random_.uniform(-0.2, 0.2);
      walker.heading += walker.turn_rate * kTick;
      Point force = (towards(walker.heading) * walker.speed - walker.velocity) * 1.5 + avoidance(walker, {}, {}, 1);
      for (const Walker& other : walkers_) {
        if (&other != &walker) force = force + avoidance(walker, other.at, other.velocity, 0.6);
      }
      walker.velocity = walker.velocity + force * kTick;
    }
    for (Walker& walker : walkers_) walker.at = walker.at + walker.velocity * kTick;
  }

  sg::Random random_;
  std::vector<Walker> walkers_;
};

}  // namespace example::trajectory
