// Package atomicfile replaces files so that a crash cannot hurt them.
//
// A reader always finds the old file or the new one, a write that returned nil
// survives a power cut, and [Recover] cleans up or puts back whatever a crash
// left. Use [WriteFile] for os.WriteFile and [WriteJSON] for an encoder on
// os.Create, and call Recover at start-up, before the first save.
//
// # Outcomes
//
// A function that replaces a file ends in one of three ways:
//
//   - nil: the new content is in place and, on any filesystem that can sync,
//     survives a power cut.
//   - [ErrNotDurable]: the new content is in place, but a power cut may bring
//     the old back.
//   - any other error: the target is unchanged, and no temp remains unless
//     deleting it failed too.
//
// A crash during the call leaves the old content or the new, and perhaps a
// temp beside it.
//
// Errors are [*fs.PathError] values that name the caller's path and keep their
// cause for [errors.Is]. A function that works on several files joins them.
//
// # Several writers
//
// Among racing writers the last rename wins. To change a file without losing
// another process's change, use [Update] or [UpdateJSON]. To save from many
// goroutines in order, and to finish those saves at shutdown, use a [Queue].
package atomicfile

import (
	"context"
	"io/fs"
)

// WriteFile replaces the named file with data, creating it if need be. It ends
// in one of the three outcomes in the package's documentation.
//
// The result is what [os.WriteFile] would have left: a symbolic link is
// followed, an existing file keeps its mode, owner, ACL and extended
// attributes, and a new one gets perm less the umask. But it is a new file, so
// other hard links and open descriptors keep the old content.
//
// WriteFile takes no lock on the file and never waits for one.
func WriteFile(name string, data []byte, perm fs.FileMode, opts ...Option) error {
	return newCall(context.Background(), "write", name, opts).writeFile(data, perm)
}

func (c *call) writeFile(data []byte, perm fs.FileMode) error {
	t, err := c.locateFile()
	if err != nil {
		return c.fail(err)
	}
	defer t.Close()
	return c.fail(t.replace(data, perm))
}
