library_sources += files('causes.c', 'comparison.c', 'contrast.c', 'diff.c', 'distribution.c',
  'explain.c', 'explain_view.c', 'fairness.c', 'graph.c', 'invocations.c', 'latency.c', 'series.c',
  'trails.c')
