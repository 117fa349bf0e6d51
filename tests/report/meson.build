foreach name : ['loops', 'statistics', 'table']
  unit_tests += {'suite': 'report', 'name': name, 'sources': files(name + '.c')}
endforeach
script_tests += 'report'
