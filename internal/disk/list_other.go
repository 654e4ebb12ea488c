//go:build !linux

package disk

import (
	"errors"
	"io"
	"os"
)

// list yields the entries of the directory f, a few at a time, and closes it.
func list(f *os.File, yield func(Entry, error) bool) {
	defer f.Close()
	for {
		entries, err := f.ReadDir(256)
		for _, e := range entries {
			if !yield(Entry{e.Name(), e.Type()}, nil) {
				return
			}
		}
		if err != nil {
			if !errors.Is(err, io.EOF) {
				yield(Entry{}, bare(err))
			}
			return
		}
	}
}
