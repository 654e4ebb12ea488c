package atomicfile

import "github.com/atomicfile/atomicfile/internal/disk"

// On puts another disk below the seam.
func On(fsys disk.FS) Option { return func(o *options) { o.FS = fsys } }

// Transient makes err the one to retry, as Windows has its own.
func Transient(err error) Option {
	return func(o *options) { o.Transient = func(e error) bool { return is(e, err) } }
}

// Rooted stops a Queue from making names absolute, which On's disk may need.
func Rooted(rooted bool) Option { return func(o *options) { o.Rooted = rooted } }
