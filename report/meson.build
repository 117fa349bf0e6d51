library_sources += files('branch_walk.c', 'branches.c', 'call_graph.c', 'call_tree.c', 'calls.c',
  'coverage.c', 'escape.c', 'flat.c', 'grid.c', 'groups.c', 'info.c', 'loops.c', 'outline.c',
  'places.c', 'profile.c', 'query.c', 'snapshots.c', 'table.c')
subdir('answers')
subdir('code')
subdir('export')
subdir('page')
