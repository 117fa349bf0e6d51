# Each module comes after those that it imports.
page_modules = files(
  'js/data.js',
  'js/format.js',
  'js/dom.js',
  'js/lanes.js',
  'js/sums.js',
  'js/theme.js',
  'js/painter.js',
  'js/marks.js',
  'js/viewport.js',
  'js/chart.js',
  'js/gestures.js',
  'js/overview.js',
  'js/details.js',
  'js/table.js',
  'js/histogram.js',
  'js/answer.js',
  'js/search.js',
  'js/app.js',
  'js/keys.js',
  'js/main.js',
)

library_sources += custom_target(
  input: [files('page.html', 'page.css'), page_modules],
  output: 'page_text.c',
  command: [find_program('embed.py'), '@OUTPUT@', '@INPUT@'],
)
