package atomicfile

import (
	"cmp"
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
	info, err := c.FS.Lstat(c.name)
	if err == nil && info.Mode&fs.ModeSymlink != 0 {
		info, err = c.peek()
	}
	if is(err, planted{}) {
		return nil, err
	} else if _, refusal := regular(info, nil); err == nil && refusal != nil {
		return nil, refusal
	} else if _, _, slash := split(c.name); slash { // Windows would overlook it
		return nil, cmp.Or(err, disk.ErrNotDir)
	}
	return retried(c, c.name, c.FS.Open) // which will meet any other error itself
}

// peek describes what c.name leads to, unless that is through a planted link.
func (c *call) peek() (disk.Info, error) {
	t, err := c.locate(true, false, c.openDir)
	if err != nil {
		return disk.Info{}, err
	}
	defer t.Close()
	if !t.exists {
		return disk.Info{}, fs.ErrNotExist
	}
	return t.info, nil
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
