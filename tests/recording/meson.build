executable('dump', 'dump.c', dependencies: core)
unit_tests += {'suite': 'recording', 'name': 'round_trip', 'sources': files('round_trip.c')}
script_tests += 'recording'
