// Package repair owns what Recover does with other writers' backups.
//
// For each target that has any, it takes the locks, judges the files (job.go),
// decides by a pure function (decide.go), and carries that out (act.go).
package repair

import (
	"errors"
	"io/fs"
	"maps"
	"slices"

	"github.com/atomicfile/atomicfile/internal/disk"
	"github.com/atomicfile/atomicfile/internal/entry"
	"github.com/atomicfile/atomicfile/internal/errs"
	"github.com/atomicfile/atomicfile/internal/leftover"
	"github.com/atomicfile/atomicfile/internal/names"
)

// All repairs the targets to which any of the leftovers of d belong.
func All(p *leftover.Pass, d entry.Dir, found []leftover.Entry) {
	owners := map[string][]names.Name{}
	for _, e := range found {
		if byTwoRenames(e.Name) || e.Name.Kind == names.OtherBackup {
			owners[e.Name.Owner] = append(owners[e.Name.Owner], e.Name)
		}
	}
	if len(owners) == 0 {
		return
	}
	for bases := range slices.Chunk(slices.Sorted(maps.Keys(owners)), BatchSize(len(owners))) {
		var jobs []*job
		for _, base := range bases {
			jobs = append(jobs, newJob(p, d, base, owners[base]))
		}
		runBatch(p, d, jobs)
	}
}

func byTwoRenames(n names.Name) bool { return n.Kind == names.New || n.Kind == names.Backup }

// BatchSize returns how many of a directory's n names to lock at once. Only a
// listing made under a name's lock can be trusted, and a listing for each would
// take quadratic time. So there are at most eight, if descriptors allow.
func BatchSize(n int) int { return min(max(n/8+1, 32), disk.MaxOpen()/4+1) }

// runBatch locks the jobs' targets, lists d once for them all, and runs them.
func runBatch(p *leftover.Pass, d entry.Dir, jobs []*job) {
	var ready []*job
	for _, j := range jobs {
		if p.Call.Ctx.Err() != nil || !j.needed() {
			continue
		}
		defer j.unlock()
		// On a full disk there may be no room for a lock, but still for a link.
		err := j.tryLocks()
		j.busy = errors.Is(err, disk.ErrHeld) || disk.NoSpace(err)
		if j.busy || err == nil {
			ready = append(ready, j)
		}
		p.Fail(d.Join(j.base), errs.Ignore(err, disk.ErrHeld))
	}
	if err := relist(p, d, ready...); err != nil {
		p.Fail(d.Join("."), errs.Ignore(err, fs.ErrNotExist))
		return
	}
	for _, j := range ready {
		if p.Call.Ctx.Err() == nil {
			p.Fail(d.Join(j.base), j.run())
			j.unlock()
		}
	}
}

// relist finds the leftovers of each job anew.
func relist(p *leftover.Pass, d entry.Dir, jobs ...*job) error {
	if len(jobs) == 0 {
		return nil
	}
	byBase := map[string]*job{}
	for _, j := range jobs {
		j.leftovers, j.listed = nil, false
		byBase[j.base] = j
	}
	see := func(name string) {
		if j := byBase[name]; j != nil {
			j.listed = true
		}
	}
	found, err := p.Scan(d, func(e disk.Entry) { see(e.Name) })
	for _, e := range found {
		see(e.Name.Base)
		if j := byBase[e.Name.Owner]; j != nil {
			j.leftovers = append(j.leftovers, e.Name)
		}
	}
	return err
}
