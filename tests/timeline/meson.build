foreach name : ['cases', 'kernel', 'properties']
  unit_tests += {'suite': 'timeline', 'name': name, 'sources': files(name + '.c', 'stage.c')}
endforeach
script_tests += 'timeline'
