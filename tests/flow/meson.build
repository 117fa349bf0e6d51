executable('dump', 'dump.c', dependencies: core)

rig = declare_dependency(
  link_with: static_library('rig', 'rig.c', 'program.c', dependencies: [core, cmocka], pic: false),
  dependencies: simulator,
)
foreach name : ['random']
  unit_tests += {'suite': 'flow', 'name': name, 'sources': files(name + '.c'), 'dependencies': rig}
endforeach
script_tests += 'flow'
