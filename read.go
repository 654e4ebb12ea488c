package atomicfile

import (
	"context"
	"io"
	"io/fs"
	"math"
	"os"
	"slices"
	"syscall"

	"github.com/atomicfile/atomicfile/internal/disk"
)

// ReadFile is [os.ReadFile] for a file that others replace. See [Open].
func ReadFile(name string, opts ...Option) ([]byte, error) {
	c := newCall(context.Background(), "read", name, opts)
	data, err := c.readFile(nil)
	return data, c.fail(err)
}

// Open is [os.Open] for a regular file that others replace. On Windows it
// retries while the file is busy, and lets the file be replaced while it is
// open, if the filesystem can. It never writes, locks or waits for a missing
// file, and it refuses a FIFO or a device with [fs.ErrInvalid].
func Open(name string, opts ...Option) (*os.File, error) {
	c := newCall(context.Background(), "open", name, opts)
	f, err := c.openFile()
	if err != nil {
		return nil, c.fail(err)
	}
	if _, err := regular(f.Stat()); err != nil {
		f.Close()
		return nil, c.fail(err)
	}
	return disk.OSFile(f), nil
}

// openFile opens c.name by its path, as its directory need not be readable.
func (c *call) openFile() (disk.File, error) {
	if err := c.check(); err != nil {
		return nil, err
	}
	// Look first, because merely opening a device can have an effect.
	if info, err := c.fs.Lstat(c.name); err == nil && info.Mode&fs.ModeSymlink != 0 {
		if err := c.vetLinks(); err != nil {
			return nil, err
		}
	} else if err == nil {
		if _, err := regular(info, nil); err != nil {
			return nil, err
		}
	}
	return retried(c, c.name, c.fs.Open)
}

// vetLinks refuses a name that the kernel is about to resolve, if it leads
// through a planted link. Other errors are left for the kernel to find.
func (c *call) vetLinks() error {
	t, err := c.locate(true, false, c.openDir)
	if err == nil {
		t.Close()
	} else if is(err, planted{}) {
		return err
	}
	return nil
}

func regular(info disk.Info, err error) (disk.Info, error) {
	if err == nil && info.Mode.IsDir() {
		err = syscall.EISDIR
	} else if err == nil && !info.Mode.IsRegular() {
		err = invalid("not a regular file")
	}
	return info, err
}

// A limit may refuse a file before it is loaded.
type limit func(f io.ReaderAt, size int64) error

func (c *call) readFile(limit limit) ([]byte, error) {
	f, err := c.openFile()
	if err != nil {
		return nil, err
	}
	return c.load(f, limit)
}

// read returns the content of an entry.
func (d dir) read(name string, limit limit) ([]byte, error) {
	f, err := d.open(name, disk.Read)
	if err != nil {
		return nil, err
	}
	return d.load(f, limit)
}

// load reads and closes f. The content of an empty file is not nil.
func (c *call) load(f disk.File, limit limit) ([]byte, error) {
	defer f.Close()
	info, err := regular(f.Stat())
	if err == nil && limit != nil {
		err = c.retry(c.name, func() error { return limit(f, info.Size) })
	}
	if err != nil {
		return nil, err
	} else if info.Size > math.MaxInt-512 {
		return nil, syscall.EFBIG
	}
	data := make([]byte, 0, info.Size+512)
	err = c.retry(c.name, func() error {
		for {
			n, err := f.Read(data[len(data):cap(data)])
			if data = data[:len(data)+n]; err != nil {
				return ignore(err, io.EOF)
			}
			data = slices.Grow(data, 1)
		}
	})
	if err != nil {
		return nil, err
	}
	return data, nil
}
