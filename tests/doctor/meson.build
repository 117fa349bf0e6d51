unit_tests += {'suite': 'doctor', 'name': 'host', 'sources': files('host.c')}
script_tests += 'doctor'
executable('rig', 'rig.c', link_with: verbs, dependencies: core)
