package atomicfile

import (
	"io/fs"
	"sync"
	"time"

	"github.com/atomicfile/atomicfile/internal/names"
)

// The two-rename writer locks B by making the directory B.lock, and takes one
// for abandoned if it has not been touched for this long.
const (
	abandonedAfter = 31 * time.Second
	touchEvery     = 5 * time.Second
)

// A lockDir is that writer's lock, held by us.
type lockDir struct {
	dir  dir
	name string

	mu      sync.Mutex
	touched time.Time   // its modification time, by which we know it
	timer   *time.Timer // nil once released
}

// takeLockDir takes the lock as that writer does, or fails with [ErrLocked].
func (p *repair) takeLockDir() error {
	d, name := p.t.dir, names.LockDir(p.t.base)
	busy := func() error {
		p.record(&p.report.Busy, "busy", name)
		return ErrLocked
	}
	if info, err := d.lstat(name); err == nil {
		if !info.Mode.IsDir() || time.Since(info.ModTime) < abandonedAfter || !d.emptyDir(name) {
			return busy()
		}
		if !p.dry {
			if err := d.remove(name); err != nil {
				return err
			}
		}
		p.record(&p.report.Removed, "deleted", name)
	} else if !is(err, fs.ErrNotExist) {
		return err
	}
	if p.dry {
		return nil
	}
	if err := d.retry(name, func() error { return d.Mkdir(name, 0o777) }); is(err, fs.ErrExist) {
		return busy()
	} else if err != nil {
		return err
	}
	info, err := d.lstat(name)
	if err != nil {
		_ = d.remove(name)
		return err
	}
	l := &lockDir{dir: d, name: name, touched: info.ModTime}
	l.mu.Lock()
	l.timer = time.AfterFunc(touchEvery, l.touch)
	l.mu.Unlock()
	p.lockDir = l
	d.log("locked", name)
	return nil
}

// ours reports whether the lock is still the one we made. If this process
// stood still for long, the writer may have broken it and made its own.
func (l *lockDir) ours() bool {
	if time.Now().Round(0).Sub(l.touched).Abs() < touchEvery { // too fresh to have been broken
		return true
	}
	info, err := l.dir.lstat(l.name)
	return err == nil && info.ModTime.Equal(l.touched)
}

func (l *lockDir) held() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.ours()
}

func (l *lockDir) touch() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.timer == nil || !l.ours() {
		return
	}
	_ = l.dir.Touch(l.name)
	if info, err := l.dir.lstat(l.name); err == nil {
		l.touched = info.ModTime
	}
	l.timer.Reset(touchEvery)
}

func (l *lockDir) release() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.timer.Stop()
	l.timer = nil
	if !l.ours() {
		return nil
	}
	defer l.dir.log("unlocked", l.name)
	return l.dir.remove(l.name)
}
