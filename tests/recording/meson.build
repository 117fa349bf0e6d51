executable('dump', 'dump.c', dependencies: core)
unit_tests += {'suite': 'recording', 'name': 'round_trip', 'sources': files('round_trip.c')}
unit_tests += {'suite': 'recording', 'name': 'packets', 'sources': files('packets.c')}
script_tests += 'recording'
