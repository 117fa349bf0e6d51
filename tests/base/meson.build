foreach name : ['map', 'text', 'units']
  unit_tests += {'suite': 'base', 'name': name, 'sources': files(name + '.c')}
endforeach
