executable('inspect', 'inspect.c', dependencies: core)
script_tests += 'image'
foreach name : ['code', 'names', 'space']
  unit_tests += {'suite': 'image', 'name': name, 'sources': files(name + '.c')}
endforeach
