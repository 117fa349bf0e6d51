# A simulated CPU, for tests and benchmarks that need PT with known times.
simulator = declare_dependency(
  link_with: static_library('simulator', 'cpu.c', 'emit.c', 'profile.c',
    dependencies: core, pic: false),
)
encoder = executable('encode', 'inject.c', 'listing.c', 'main.c', 'replay.c', 'script.c',
  dependencies: [simulator, core])
