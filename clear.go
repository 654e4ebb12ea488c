package atomicfile

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/atomicfile/atomicfile/internal/names"
)

// Clear removes each entry of dir whose base name keep does not claim, as
// [RemoveAll] does. A nil keep claims none, and a missing dir is not an error.
//
// Each entry goes under its own [Lock], so to protect one, hold [RLock] on it
// (with [NoFollow] for a symbolic link). Entries in use do not hold up the
// others, and are waited for until ctx ends. Concurrent calls each apply their
// own keep. A failed entry does not stop the rest; the errors come back joined.
//
// This package's live locks and temps stay. Whatever [Recover] recognises as
// belonging to a name, such as a backup, shares that name's fate: keep is asked
// only about the name.
func Clear(ctx context.Context, dir string, keep func(name string) bool, opts ...Option) error {
	r, err := newRecovery(newCall(ctx, "clear", dir, opts))
	if err != nil {
		return err
	}
	d, err := r.openTop()
	if r.absent(err) {
		return nil
	} else if err != nil {
		return r.fail(err)
	}
	defer d.Close()
	families, ours, err := r.families(d)
	if err != nil {
		return r.fail(ignore(err, fs.ErrNotExist))
	}
	var doomed []*waiter
	for _, name := range slices.Sorted(maps.Keys(families)) {
		if keep == nil || !keep(name) {
			doomed = append(doomed, &waiter{target: &target{dir: d, base: name}})
		}
	}
	r.sweep(d, ours) // first, as that may make room on a full disk
	if doomed == nil {
		return errors.Join(append(r.errs, r.fail(d.purge(nil)))...)
	}
	for pause := lockPause; ctx.Err() == nil; pause.sleep(ctx) {
		if doomed = r.clearFree(d, doomed); doomed == nil {
			break
		}
	}
	for _, w := range doomed {
		w.leave()
		r.note(d, w.base, because(ErrLocked, ctx.Err()))
	}
	return errors.Join(r.errs...)
}

// maxGates bounds the descriptors that a Clear spends on its places in line.
const maxGates = 32

// clearFree removes those of the doomed whose lock is free, and returns the rest.
func (r *recovery) clearFree(d dir, doomed []*waiter) (busy []*waiter) {
	for batch := range slices.Chunk(doomed, batchSize(len(doomed))) {
		if r.ctx.Err() != nil {
			busy = append(busy, batch...)
			continue
		}
		var locks []*lock
		for _, w := range batch {
			l, err := w.poll(w.gate != nil)
			if is(err, ErrLocked) && w.gate == nil && len(busy) < maxGates {
				l, err = w.poll(true)
			}
			if is(err, ErrLocked) {
				busy = append(busy, w)
			} else if r.note(d, w.base, err); err == nil {
				locks = append(locks, l)
			}
		}
		if locks != nil {
			r.clearLocked(d, locks)
		}
	}
	return busy
}

// clearLocked removes the families of these locks, and releases them.
func (r *recovery) clearLocked(d dir, locks []*lock) {
	// A holder may have made backups since we last looked.
	families, _, listErr := r.families(d)
	var retired []string
	for _, l := range locks {
		err := listErr
		if err == nil {
			retired, err = l.retireFamily(retired, families[l.base])
		}
		r.note(d, l.base, err)
		l.release()
	}
	r.errs = append(r.errs, r.fail(d.purge(retired)))
}

// families lists each name in d with the leftovers that belong to it, and apart
// from them our own leftovers.
func (r *recovery) families(d dir) (families map[string][]names.Name, ours []leftover, err error) {
	listed, long := map[string]leftover{}, map[string]string{}
	families = map[string][]names.Name{}
	for e, err := range d.List() {
		if err != nil {
			return nil, nil, err
		}
		switch l := r.recognise(e); {
		case l.Kind.Ours():
			ours = append(ours, l)
		case l.Kind == names.Ordinary:
			families[e.Name], long[names.Stem(e.Name)] = nil, e.Name
			fallthrough
		default:
			listed[e.Name] = l
		}
	}
	for _, l := range listed {
		head := l // a backup of a kept file belongs to the kept file's name
		for listed[head.Owner].Kind != names.Ordinary {
			head = listed[head.Owner]
		}
		if l.Kind != names.Ordinary {
			owner := cmp.Or(long[head.Owner], head.Owner)
			families[owner] = append(families[owner], l.Name)
		}
	}
	for name, l := range listed {
		owner, ok := strings.CutSuffix(name, names.LockDir(""))
		if _, there := families[owner]; ok && there && l.Type.IsDir() && families[name] == nil && d.emptyDir(name) {
			delete(families, name)
			families[owner] = append(families[owner], l.Name)
		}
	}
	return families, ours, nil
}

// retireFamily retires t and its leftovers. Backups go first, oldest first and
// each durably, so that after a crash Recover cannot put an older content in
// the place of a newer.
func (t *target) retireFamily(retired []string, leftovers []names.Name) (_ []string, err error) {
	age := map[string]int64{}
	for _, n := range leftovers {
		switch n.Kind {
		case names.Backup:
			age[n.Base] = n.Time
		case names.OtherBackup:
			info, err := t.lstat(n.Base)
			if ignore(err, fs.ErrNotExist) != nil {
				return retired, err
			}
			age[n.Base] = info.ModTime.UnixMilli()
		default:
			age[n.Base] = math.MaxInt64
		}
	}
	for _, name := range slices.SortedFunc(maps.Keys(age), func(a, b string) int { return cmp.Compare(age[a], age[b]) }) {
		if retired, err = t.retire(retired, name); err == nil {
			err = t.sync(name)
		}
		if err != nil {
			return retired, err
		}
	}
	return t.retire(retired, t.base)
}
