package atomicfile

import (
	"context"
	"io/fs"
)

// Update replaces the named file with what fn makes of its content. It holds
// the file's [Lock] from before the read until after the write, so no other
// Update, in any process, is lost. It does not exclude a plain [WriteFile].
//
// The slice old is fn's own, and is nil only if the file is missing. If fn
// fails or panics, nothing is written, and Update returns that error or passes
// the panic on. If the bytes are unchanged, the file is synced but not
// rewritten. Otherwise Update ends as [WriteFile] does, and so creates a missing
// file even if fn returns nothing.
func Update(ctx context.Context, name string, perm fs.FileMode, fn func(old []byte) ([]byte, error), opts ...Option) error {
	return newCall(ctx, "update", name, opts).update(perm, nil, fn)
}

var errIfAbsent = invalid("IfAbsent does not go with an update or a queue")

func (c *call) update(perm fs.FileMode, limit limit, fn func(old []byte) ([]byte, error)) error {
	if fn == nil {
		return c.fail(errNilFunc)
	} else if c.IfAbsent {
		return c.fail(errIfAbsent)
	}
	c.IfChanged = true
	t, err := c.locateFile()
	if err != nil {
		return c.fail(err)
	}
	defer t.Close()
	if err := t.replaceable(); err != nil {
		return c.fail(err)
	}
	l, err := t.await(false)
	if err != nil {
		return c.fail(t.explainCreate(err))
	}
	defer l.release()

	old, err := t.current(limit)
	if err != nil {
		return c.fail(err)
	}
	data, err := fn(old)
	if err != nil {
		return err
	}
	return c.fail(t.rewrite(data, perm))
}

// rewrite replaces t after a wait or a caller's function, during which it may
// have changed. The context bounds those, but not the replacement.
func (t *target) rewrite(data []byte, perm fs.FileMode) error {
	t.ctx = context.WithoutCancel(t.ctx)
	if err := t.stat(); err != nil {
		return err
	}
	return t.replace(data, perm)
}

// current returns t's content, or nil if it is missing.
func (t *target) current(limit limit) (data []byte, err error) {
	if err = t.stat(); err == nil {
		err = t.replaceable()
	}
	switch {
	case err != nil || !t.exists:
	case t.NoFollow && t.isLink(): // what a reader sees, before the link is replaced
		data, err = t.readFile(limit)
	default:
		data, err = t.read(t.base, limit)
	}
	return data, ignore(err, fs.ErrNotExist)
}
