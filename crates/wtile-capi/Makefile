# `make install PREFIX=...` installs the library, its header and its pkg-config file.
PREFIX ?= /usr/local
CARGO_TARGET_DIR ?= ../../target
root = $(DESTDIR)$(abspath $(PREFIX))
version = $(shell cargo pkgid | sed 's/.*[#@]//')

.PHONY: library install header

library:
	cargo build --release --target-dir "$(CARGO_TARGET_DIR)"

install: library
	install -D -t "$(root)/lib" "$(CARGO_TARGET_DIR)/release/libwtile_c.so"
	install -D -m 644 -t "$(root)/include" include/wtile.h
	install -d "$(root)/lib/pkgconfig"
	sed 's|@PREFIX@|$(abspath $(PREFIX))|; s|@VERSION@|$(version)|' wtile.pc.in > "$(root)/lib/pkgconfig/wtile.pc"

header:
	WTILE_WRITE_HEADER=1 cargo test --release --target-dir "$(CARGO_TARGET_DIR)" --test header
