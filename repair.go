package atomicfile

import (
	"crypto/sha256"
	"errors"
	"io"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"syscall"

	"github.com/atomicfile/atomicfile/internal/disk"
	"github.com/atomicfile/atomicfile/internal/jsontext"
	"github.com/atomicfile/atomicfile/internal/names"
)

// errChanged means that the directory is no longer what was decided on.
var errChanged = errors.New("kept changing while it was being recovered")

// A repair is the work on one target that has backups or unfinished saves.
type repair struct {
	*recovery
	t         *target
	leftovers []leftover
	listed    bool // the listing that has the leftovers has the target too

	lock     *lock
	lockDir  *lockDir
	busy     bool
	nextKept int64 // the least number that no kept file has been given
}

func (l leftover) twoRename() bool { return l.Kind == names.New || l.Kind == names.Backup }

// repairAll repairs the targets to which any of the leftovers belong.
func (r *recovery) repairAll(d dir, found []leftover) {
	owners := map[string][]leftover{}
	for _, l := range found {
		if l.twoRename() || l.Kind == names.OtherBackup {
			owners[l.Owner] = append(owners[l.Owner], l)
		}
	}
	if len(owners) == 0 {
		return
	}
	for batch := range slices.Chunk(slices.Sorted(maps.Keys(owners)), batchSize(len(owners))) {
		r.repairBatch(d, batch, owners)
	}
}

// batchSize returns how many of a directory's n names to lock at once. Only a
// listing made under a name's lock can be trusted, and a listing for each would
// take quadratic time. So there are at most eight, if descriptors allow.
func batchSize(n int) int { return min(max(n/8+1, 32), disk.MaxOpen()/4+1) }

func (r *recovery) repairBatch(d dir, batch []string, owners map[string][]leftover) {
	repairs := map[string]*repair{}
	for _, base := range batch {
		p := &repair{recovery: r, t: &target{dir: d, base: base}, leftovers: owners[base]}
		if r.ctx.Err() != nil || !p.needed() {
			continue
		}
		defer p.unlock()
		// On a full disk there may be no room for a lock, but still for a link.
		err := p.tryLocks()
		if p.busy = is(err, ErrLocked, syscall.ENOSPC, syscall.EDQUOT); p.busy || err == nil {
			repairs[base] = p
		}
		r.note(d, base, ignore(err, ErrLocked))
	}
	if err := r.relist(d, repairs); err != nil {
		r.note(d, ".", ignore(err, fs.ErrNotExist))
		return
	}
	for _, base := range batch {
		if p := repairs[base]; p != nil && r.ctx.Err() == nil {
			r.note(d, base, p.run())
			p.unlock()
		}
	}
}

// needed spares the locks where all is well, and backups merely lie beside it.
func (p *repair) needed() bool {
	if slices.ContainsFunc(p.leftovers, leftover.twoRename) {
		return true
	}
	target, err := p.judge(names.Name{Base: p.t.base}, p.Validate != nil)
	return err != nil || target.condition == missing || target.condition == damaged
}

// tryLocks takes our lock, and the two-rename writer's, or fails with
// [ErrLocked].
func (p *repair) tryLocks() (err error) {
	if !p.dry {
		p.lock, err = p.t.tryLock()
	} else if f, e := p.t.seize(names.LockFile(p.t.base), false); e == nil {
		f.Close()
	} else {
		err = ignore(e, fs.ErrNotExist)
	}
	// Where there are no locks, there is no Update to exclude.
	err = ignore(err, errors.ErrUnsupported)
	if err == nil && slices.ContainsFunc(p.leftovers, leftover.twoRename) {
		err = p.takeLockDir()
	}
	return err
}

func (p *repair) unlock() {
	if p.lockDir != nil {
		p.note(p.t.dir, p.lockDir.name, p.lockDir.release())
	}
	p.lock.release()
	p.lock, p.lockDir = nil, nil
}

// relist finds the leftovers of each repair anew.
func (r *recovery) relist(d dir, repairs map[string]*repair) error {
	if len(repairs) == 0 {
		return nil
	}
	for _, p := range repairs {
		p.leftovers, p.listed = nil, false
	}
	for e, err := range d.List() {
		if err != nil {
			return err
		}
		if p := repairs[e.Name]; p != nil {
			p.listed = true
		}
		l := r.recognise(e)
		if p := repairs[l.Owner]; p != nil {
			p.leftovers = append(p.leftovers, l)
		}
	}
	return nil
}

// run decides and acts, and decides again if a live writer gets in between.
func (p *repair) run() error {
	for range maxRaces {
		err := p.attempt()
		if !is(err, errChanged) {
			return err
		} else if err := p.relist(p.t.dir, map[string]*repair{p.t.base: p}); err != nil {
			return err
		}
	}
	if p.busy { // then its writer is alive and well
		return nil
	}
	return errChanged
}

func (p *repair) attempt() error {
	s, err := p.survey()
	if err != nil {
		return err
	}
	if p.lockDir != nil && !p.lockDir.held() {
		p.busy, s.busy = true, true
	}
	for _, step := range decide(s) {
		if err := p.do(step); err != nil {
			return err
		}
	}
	return nil
}

// survey judges the target and its leftovers.
func (p *repair) survey() (s scene, err error) {
	s = scene{validated: p.Validate != nil, busy: p.busy}
	if s.target, err = p.judge(names.Name{Base: p.t.base}, true); err != nil {
		return s, err
	} else if s.target.condition == missing && p.listed {
		return s, errChanged // its newest backup may be one that we have not seen
	}
	read := !p.busy || s.target.condition == missing || s.target.condition == damaged
	slices.SortFunc(p.leftovers, func(a, b leftover) int { return strings.Compare(a.Base, b.Base) })
	for _, l := range p.leftovers {
		list, readIt := &s.temps, false
		switch {
		case l.Kind == names.OtherBackup:
			list, readIt = &s.spares, read && s.validated && s.target.condition != sound
		case !l.twoRename():
			continue
		case p.lockDir == nil && !p.busy && !p.dry: // it came after we chose our locks
			continue
		case l.Kind == names.Backup:
			list, readIt = &s.backups, read
		}
		e, err := p.judge(l.Name, readIt)
		switch {
		case err != nil:
			return s, err
		case e.condition != missing:
			*list = append(*list, e)
		case l.Kind != names.New && read:
			return s, errChanged
		}
	}
	return s, nil
}

// judge looks at a file. If it is not to be read, being there makes it sound.
func (p *repair) judge(name names.Name, read bool) (exhibit, error) {
	e := exhibit{Name: name}
	var err error
	if e.info, err = p.t.lstat(name.Base); err != nil {
		return e, ignore(err, fs.ErrNotExist)
	} else if err := p.t.trust(e.info); err != nil {
		return e, err
	}
	if e.condition = unclear; !e.info.Mode.IsRegular() {
		return e, nil
	} else if !read {
		e.condition = sound
		return e, nil
	}
	data, err := p.t.read(name.Base, sizeLimit)
	if is(err, fs.ErrNotExist) {
		return exhibit{Name: name}, nil
	} else if err != nil {
		// Only a lasting obstacle is a verdict. After any other we know nothing.
		return e, ignore(err, fs.ErrPermission, jsontext.ErrTooLarge)
	}
	e.digest = sha256.Sum256(data)
	if p.Validate != nil {
		err = p.Validate(p.t.join(p.t.base), data)
	} else {
		_, err = jsontext.Decode(data)
	}
	if err == nil {
		e.condition = sound
	} else if p.Validate != nil || jsontext.Damaged(err) {
		e.condition = damaged
	}
	return e, nil
}

func sizeLimit(_ io.ReaderAt, size int64) error {
	if size > jsontext.MaxSize {
		return jsontext.ErrTooLarge
	}
	return nil
}
