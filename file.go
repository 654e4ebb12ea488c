package atomicfile

import (
	"cmp"
	"context"
	"io"
	"io/fs"
	"sync"
	"sync/atomic"

	"github.com/atomicfile/atomicfile/internal/disk"
)

// A File is the next content of a file, which nobody sees until it is
// committed. Its first error is sticky: later writes return it, and so does
// Commit. Its methods may be called concurrently, but Commit fails if a write
// has not returned.
type File struct {
	*call
	file disk.File
	out  eagerWriter

	mu     sync.Mutex
	p      *pending // nil once committed or closed
	err    error
	active int // calls that have not returned
}

// Create starts to replace the named file, as [WriteFile] would, for content
// that is streamed. The name is resolved now, once. Defer [File.Close] at once,
// and call [File.Commit] when all is written.
func Create(name string, perm fs.FileMode, opts ...Option) (*File, error) {
	c := newCall(context.Background(), "write", name, opts)
	t, err := c.locateFile()
	if err != nil {
		return nil, c.fail(err)
	}
	p, err := t.begin(perm)
	if err != nil {
		t.Close()
		return nil, c.fail(err)
	}
	return &File{call: c, file: p.file, out: eagerWriter{file: p.file, lazy: c.NoSync}, p: p}, nil
}

// Name returns the name that was given to [Create].
func (f *File) Name() string { return f.name }

// Write implements [io.Writer].
func (f *File) Write(b []byte) (int, error) {
	return attempt(f, func() (int, error) { return f.out.Write(b) })
}

// WriteString implements [io.StringWriter].
func (f *File) WriteString(s string) (int, error) { return f.Write([]byte(s)) }

// WriteAt implements [io.WriterAt].
func (f *File) WriteAt(b []byte, off int64) (int, error) {
	return attempt(f, func() (int, error) { return f.file.WriteAt(b, off) })
}

// Seek implements [io.Seeker].
func (f *File) Seek(offset int64, whence int) (int64, error) {
	return attempt(f, func() (int64, error) { return f.file.Seek(offset, whence) })
}

// ReadFrom implements [io.ReaderFrom]. An error from r is sticky too, so half
// a copy cannot be committed.
func (f *File) ReadFrom(r io.Reader) (int64, error) {
	return attempt(f, func() (int64, error) { return io.Copy(&f.out, r) })
}

// attempt does some I/O on a File that has not failed, and notes its failure.
func attempt[N int | int64](f *File, do func() (N, error)) (N, error) {
	if err := f.enter(); err != nil {
		return 0, err
	}
	n, err := do()
	return n, f.leave(err)
}

func (f *File) enter() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.err == nil {
		f.active++
	}
	return f.err
}

func (f *File) leave(err error) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.active--
	err = f.fail(err)
	f.err = cmp.Or(f.err, err)
	return err
}

// end takes the write from f, and returns any reason not to commit it.
func (f *File) end() (*pending, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	p, err := f.p, f.err
	if err == nil && f.active > 0 {
		err = f.fail(invalid("a write has not returned"))
	}
	f.p, f.err = nil, f.fail(fs.ErrClosed)
	return p, err
}

// Commit puts the new content in place and closes f. It ends in one of the
// three outcomes in the package's documentation. On a closed File the error is
// [fs.ErrClosed].
func (f *File) Commit() error {
	p, err := f.end()
	if p == nil {
		return err
	}
	defer p.Close()
	defer p.discard()
	if err != nil {
		return err
	}
	// Much time may have passed, and the target or its mode may have changed.
	if err := p.stat(); err != nil {
		return f.fail(err)
	}
	if written, err := p.file.Stat(); err != nil {
		return f.fail(err)
	} else if same := p.unchanged(p.file, written.Size, p.spec.Perm); same != nil {
		return f.fail(same.commit())
	}
	if err := p.inherit(); err != nil {
		return f.fail(err)
	}
	if err := p.finish(); err != nil {
		return f.fail(err)
	}
	return f.fail(p.commit())
}

// Close discards what was written, and leaves the target as it is. After
// [File.Commit] or another Close it does nothing, so it is always right to
// defer it.
func (f *File) Close() error {
	if f == nil {
		return fs.ErrInvalid
	}
	p, _ := f.end()
	if p == nil {
		return nil
	}
	defer p.Close()
	return f.fail(p.discard())
}

// An eagerWriter sends a long stream to the disk as it comes, which leaves the
// sync little to wait for.
type eagerWriter struct {
	file    disk.File
	lazy    bool // there will be no sync
	written atomic.Int64
}

func (w *eagerWriter) Write(b []byte) (int, error) {
	const stride = 8 << 20
	n, err := w.file.Write(b)
	if total := w.written.Add(int64(n)); total%stride < int64(n) && !w.lazy {
		w.file.WriteBack()
	}
	return n, err
}
