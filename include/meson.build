install_headers('tickwise.h')
