executable('inspect', 'inspect.c', dependencies: core)
