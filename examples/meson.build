executable('server', 'server.c', override_options: ['b_sanitize=none', 'optimization=2'])
