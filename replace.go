package atomicfile

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"syscall"

	"github.com/atomicfile/atomicfile/internal/disk"
	"github.com/atomicfile/atomicfile/internal/names"
)

// A pending is a write on its way to being committed.
type pending struct {
	*target
	spec disk.Spec
	file disk.File // nil once closed
	temp string    // file's name; empty if file is the target itself
}

// commit is the protocol. The file is written and has its metadata.
func (p *pending) commit() error {
	defer p.discard()
	entry := cmp.Or(p.temp, p.base)

	// Without this sync, a power cut could keep the rename and lose the data.
	if err := p.flush(p.file, "file synced", entry); err != nil {
		return err
	}
	if p.temp != "" {
		if err := p.file.Seal(); err != nil {
			return err
		}
		// The temp stays locked until it is renamed, so Recover leaves it alone.
		if err := p.install(); err != nil {
			return err
		}
		p.log("renamed", entry)
	}
	p.discard()

	// Without this one, it could bring the old file back.
	return p.publish(entry)
}

// install renames the temp to the target.
func (p *pending) install() error {
	linked, err := p.move()
	if is(err, syscall.ETXTBSY) { // VirtualBox shares rename no open file
		if err = p.closeFile(); err == nil {
			linked, err = p.move()
		}
	} else if err != nil && p.leadsTo(p.base, p.file) == nil && is(p.leadsTo(p.temp, p.file), fs.ErrNotExist) {
		linked, err = true, nil // a file server did it, and its answer was lost
	}
	if err == nil && !linked {
		p.temp = ""
	}
	return p.explain(err)
}

// explain says why a rename can never replace its target, if that is so.
func (t *target) explain(err error) error {
	switch {
	case is(err, syscall.EBUSY, syscall.EXDEV):
		return fmt.Errorf("%w: it is in use on a file server, or a mount point (mount its directory instead): %w", ErrNotReplaceable, err)
	case is(err, syscall.EISDIR):
		return errDirectory
	case is(err, syscall.EPERM):
		if self, _ := t.Lstat("."); self.Mode&fs.ModeSticky != 0 {
			return fmt.Errorf("%w: in a sticky directory only its owner may do so: %w", ErrNotReplaceable, err)
		}
	}
	return err
}

// explainCreate does the same for a failure to create a temp or a lock file.
func (t *target) explainCreate(err error) error {
	if t.exists && is(err, fs.ErrPermission, syscall.EROFS) && t.permitted() == nil {
		return fmt.Errorf("%w: its directory takes no new file; make that writable, or move the file: %w", ErrNotReplaceable, err)
	}
	return err
}

func (p *pending) move() (linked bool, err error) {
	if p.IfAbsent {
		return p.claim(p.temp, p.base)
	}
	return false, p.rename(p.temp, p.base)
}

func (p *pending) closeFile() (err error) {
	if p.file != nil {
		err = p.file.Close()
		p.file = nil
	}
	return err
}

// discard lets go of the file, and removes the temp if there still is one.
func (p *pending) discard() (err error) {
	_ = p.closeFile() // what matters, Seal has reported
	if p.temp != "" {
		if err = p.remove(p.temp); err == nil {
			p.log("temp removed", p.temp)
		}
		p.temp = ""
	}
	return err
}

// replace makes data the content of t.
func (t *target) replace(data []byte, perm fs.FileMode) error {
	p, err := t.prepare(data, perm)
	if err != nil {
		return err
	}
	return p.commit()
}

// prepare does all of a write that comes before the commit.
func (t *target) prepare(data []byte, perm fs.FileMode) (*pending, error) {
	if p := t.unchanged(bytes.NewReader(data), int64(len(data)), perm); p != nil {
		return p, nil
	}
	p, err := t.begin(perm)
	if err != nil {
		return nil, err
	}
	if _, err = p.file.Write(data); err == nil {
		err = p.finish()
	}
	if err != nil {
		p.discard()
		return nil, err
	}
	return p, nil
}

// begin starts a write with an empty temp.
func (t *target) begin(perm fs.FileMode) (*pending, error) {
	p := &pending{target: t, spec: disk.Spec{Perm: perm, Exact: t.ExactPerm}}
	if err := p.inherit(); err != nil {
		return nil, err
	}
	err := p.stage(false)
	if p.file != nil { // even if the filesystem has no locks
		t.log("temp created", p.temp)
		return p, nil
	}
	return nil, t.explainCreate(err)
}

// finish gives the written temp its metadata.
func (p *pending) finish() error {
	err := p.file.Apply(p.spec)
	if err == nil {
		p.log("temp written", p.temp)
	}
	return err
}

// inherit checks that the target may be replaced, and notes its metadata.
func (p *pending) inherit() error {
	if err := p.permitted(); err != nil || !p.exists || p.isLink() {
		return err
	}
	old, err := retried(p.call, p.base, p.Meta)
	if err == nil && old.Mode.IsRegular() {
		p.spec.Old = old
	}
	return ignore(err, fs.ErrNotExist, syscall.ELOOP) // it has just gone, or become a link
}

// replaceable refuses a target that no write may touch.
func (t *target) replaceable() error {
	switch {
	case !t.exists:
		return nil
	case t.IfAbsent:
		return syscall.EEXIST
	case t.info.Mode.IsDir():
		return errDirectory
	case t.isLink() && !t.NoFollow:
		return fmt.Errorf("%w: it has become a symbolic link since its name was resolved", ErrNotReplaceable)
	case !t.info.Mode.IsRegular() && !t.isLink():
		return fmt.Errorf("%w: it is a FIFO, a socket or a device; use os.WriteFile for those", ErrNotReplaceable)
	}
	return t.trust(t.info)
}

// permitted also refuses a file that could not be written in place, which a
// rename would not notice.
func (t *target) permitted() error {
	if err := t.replaceable(); err != nil || !t.exists || t.isLink() || t.ExactPerm {
		return err
	}
	return ignore(t.retry(t.base, func() error { return t.Writable(t.base) }), fs.ErrNotExist)
}

// stage creates the temp and locks it. If the filesystem has no locks, it
// says so, but keeps the temp.
func (p *pending) stage(shared bool) (err error) {
	prefix := names.TempPrefix(p.base)
	for range maxRaces {
		err = p.retry(prefix, func() (err error) {
			p.file, p.temp, err = p.Stage(prefix, p.spec)
			return err
		})
		if err != nil {
			p.file, p.temp = nil, ""
			return err
		}
		// Until the lock is ours, Recover may take the temp for a dead one.
		if err = p.file.TryLock(shared); err == nil {
			err = p.leadsTo(p.temp, p.file)
		}
		if err == nil || is(err, errors.ErrUnsupported) {
			return err
		}
		if p.discard(); !is(err, disk.ErrHeld, fs.ErrNotExist) {
			break
		}
	}
	return err
}

// unchanged returns a write with nothing to rename, if [IfChanged] applies and
// the target already has this content. In any doubt it returns nil.
func (t *target) unchanged(content io.ReaderAt, size int64, perm fs.FileMode) *pending {
	if !t.IfChanged || !t.exists || t.isLink() || t.info.Size != size || t.replaceable() != nil {
		return nil
	}
	if t.ExactPerm {
		if old, err := t.Meta(t.base); err != nil || !old.Exactly(perm) {
			return nil
		}
	}
	f, err := t.open(t.base, disk.ReadSync)
	if err != nil {
		return nil
	}
	if !equal(f, content, size) {
		f.Close()
		return nil
	}
	t.log("unchanged", t.base)
	return &pending{target: t, file: f}
}

// equal reports whether a and b, which should end at size, are the same.
func equal(a, b io.ReaderAt, size int64) bool {
	n := min(size+1, 64<<10)
	bufA, bufB := make([]byte, n), make([]byte, n)
	for off := int64(0); ; off += n {
		gotA, errA := a.ReadAt(bufA, off)
		gotB, errB := b.ReadAt(bufB, off)
		if !bytes.Equal(bufA[:gotA], bufB[:gotB]) {
			return false
		} else if errA != nil || errB != nil {
			return is(errA, io.EOF) && is(errB, io.EOF)
		}
	}
}
