executable('dump', 'dump.c', dependencies: core)
executable('ticks', 'ticks.c', dependencies: core)

rig = declare_dependency(
  link_with: static_library('rig', 'program.c', 'rig.c', 'scene.c',
    dependencies: [core, cmocka], pic: false),
  dependencies: simulator,
)
foreach name : ['cores', 'loss', 'random', 'time']
  unit_tests += {'suite': 'flow', 'name': name, 'sources': files(name + '.c'), 'dependencies': rig}
endforeach
script_tests += 'flow'
