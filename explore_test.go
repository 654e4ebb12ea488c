package atomicfile_test

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/atomicfile/atomicfile"
	"github.com/atomicfile/atomicfile/internal/disk"
	"github.com/atomicfile/atomicfile/internal/sim"
	"github.com/atomicfile/atomicfile/internal/testkit"
)

// An explorer visits every state in which a crash can leave the simulated disk.
type explorer struct {
	filter sim.Hook // between the protocol and the disk, if not nil
	seen   map[string]bool
	states int
}

// A promise is what must hold of each state, and of what Recover makes of it.
type promise struct {
	name            string // tells apart equal states under different promises
	always, finally func(sim.Tree) error
}

// A loss is a broken promise, and the way to it.
type loss struct {
	error
	state sim.Tree
	trace []string
}

// A moment is the disk as it was after some call.
type moment struct {
	disk  *sim.Disk
	trace []string
}

// record runs an operation and returns the disk after each call that changed it.
func (x *explorer) record(d *sim.Disk, trace []string, run func(disk.FS) error) (moments []moment, err error) {
	var mu sync.Mutex
	version := d.Version()
	trace = slices.Clip(trace)
	fsys := sim.Intercept(d, func(c sim.Call, do func() error) error {
		mu.Lock()
		defer mu.Unlock()
		err := do()
		if d.Version() != version {
			version, trace = d.Version(), append(trace, string(c.Op)+" "+c.Name)
			moments = append(moments, moment{d.Kill(), trace})
		}
		return err
	})
	if x.filter != nil {
		fsys = sim.Intercept(fsys, x.filter)
	}
	if err = run(fsys); err == nil && d.Handles() != 0 {
		err = errors.New("a handle is left open")
	}
	return append(moments, moment{d.Kill(), trace}), err
}

// crash kills the process at m, and also cuts the power in each way it can be.
func (x *explorer) crash(m moment, p promise, recoveries int) *loss {
	cuts := m.disk.PowerCuts()
	var pending strings.Builder
	for _, cut := range cuts {
		pending.WriteString(cut.Tree().String() + "|")
		if l := x.restart(moment{cut, append(slices.Clip(m.trace), "power cut")}, "", p, recoveries); l != nil {
			return l
		}
	}
	if len(cuts) == 1 {
		return nil
	}
	return x.restart(moment{m.disk, append(slices.Clip(m.trace), "kill")}, pending.String(), p, recoveries)
}

// restart runs Recover on a state. Unless it is the last, it is crashed too.
func (x *explorer) restart(m moment, pending string, p promise, recoveries int) *loss {
	state := m.disk.Tree()
	key := fmt.Sprint(p.name, recoveries, state, pending)
	if x.seen[key] {
		return nil
	}
	x.seen[key] = true
	x.states++
	if err := p.always(state); err != nil {
		return &loss{err, state, m.trace}
	}
	// A program may restart at once, when a dead writer's B.lock looks alive.
	waits := []time.Duration{time.Minute}
	if recoveries > 1 && state["f.lock"] != "" {
		waits = append(waits, 0)
	}
	for _, wait := range waits {
		d := m.disk.Kill()
		d.Age(wait)
		moments, err := x.record(d, append(slices.Clip(m.trace), fmt.Sprint("Recover after ", wait)), func(fsys disk.FS) error {
			return testkit.RecoverDir("", testkit.On(fsys))
		})
		if err == nil && wait > 0 {
			err = cmp.Or(testkit.Clean(d.Tree()), p.always(d.Tree()), p.finally(d.Tree()))
		}
		if err != nil {
			return &loss{err, d.Tree(), moments[len(moments)-1].trace}
		}
		for _, m := range moments {
			if recoveries > 1 {
				if l := x.crash(m, p, recoveries-1); l != nil {
					return l
				}
			}
		}
	}
	return nil
}

func recoveries() int {
	if testkit.Deep() {
		return 3
	}
	return 2
}

// operation explores op on a disk, and returns the first loss.
func (x *explorer) operation(op operation, d *sim.Disk) *loss {
	x.seen = map[string]bool{}
	moments, err := x.record(d, nil, func(fsys disk.FS) error { return op.run("", testkit.On(fsys)) })
	last := moments[len(moments)-1]
	if err != nil {
		return &loss{err, d.Tree(), last.trace}
	}
	during := promise{"during", op.whole, op.whole}
	if strings.HasPrefix(op.name, "Recover") {
		during.finally = op.done
	}
	for _, m := range moments {
		if l := x.crash(m, during, recoveries()); l != nil {
			return l
		}
	}
	return x.crash(last, promise{"returned", op.done, op.done}, recoveries())
}

// report fails the test on a loss, and keeps the evidence.
func report(t *testing.T, l *loss) {
	t.Helper()
	if l == nil {
		return
	}
	dir, log := testkit.Evidence(t)
	trace := strings.Join(l.trace, "\n")
	t.Errorf("%v\n\n%s\n\n%v", l, trace, l.state)
	testkit.PlantIn(t, dir, l.state)
	require.NoError(t, os.WriteFile(log, []byte(trace+"\n"), 0o644))
	t.FailNow()
}

var noRenameNew = sim.Failing(errors.ErrUnsupported, sim.DirRenameNew)

func TestEveryCrashStateKeepsThePromises(t *testing.T) {
	t.Parallel()
	states := 0
	for _, op := range operations {
		t.Run(op.name, func(t *testing.T) {
			x := &explorer{}
			report(t, x.operation(op, sim.From(op.before)))
			if strings.HasPrefix(op.name, "Recover") || strings.Contains(op.name, "IfAbsent") || op.name == "UpdateJSON" {
				x.filter = noRenameNew // as on the BSDs, where these take hard links
				report(t, x.operation(op, sim.From(op.before)))
			}
			states += x.states
		})
	}
	t.Logf("%d states", states)
}

// A call may find its work half done and not synced, by one that was killed.
func TestSuccessAfterAKilledAttemptIsDurable(t *testing.T) {
	t.Parallel()
	for _, op := range operations {
		if strings.Contains(op.name, "IfAbsent") || strings.HasPrefix(op.name, "Recover") {
			continue // the second call has nothing to acknowledge
		}
		x := &explorer{}
		moments, err := x.record(sim.From(op.before), nil, func(fsys disk.FS) error { return op.run("", testkit.On(fsys)) })
		require.NoError(t, err)
		for _, m := range moments {
			require.NoError(t, op.run("", testkit.On(m.disk)))
			for _, cut := range m.disk.PowerCuts() {
				require.NoError(t, op.done(cut.Tree()), "%s, killed after %v", op.name, m.trace)
			}
		}
	}
}

func TestUnchangedContentIsStillMadeDurable(t *testing.T) {
	for name, again := range map[string]func(string, ...atomicfile.Option) error{
		"IfChanged": write("f", atomicfile.IfChanged()), "Update": named("UpdateJSON").run, "Queue": named("Queue").run,
	} {
		d := sim.From(sim.Tree{"f": testkit.OldJSON})
		require.NoError(t, testkit.WriteFile("f", testkit.On(d), atomicfile.NoSync()))
		require.NoError(t, again("", testkit.On(d)))
		for _, cut := range d.PowerCuts() {
			assert.Equal(t, sim.Tree{"f": testkit.NewJSON}, testkit.Visible(cut.Tree()), name)
		}
	}
}

func TestNoDirSyncLeavesAWholeFileOfEitherAge(t *testing.T) {
	d := sim.From(sim.Tree{"f": testkit.OldJSON})
	require.NoError(t, testkit.WriteFile("f", testkit.On(d), atomicfile.NoDirSync()))
	contents := map[string]bool{}
	for _, cut := range d.PowerCuts() {
		contents[cut.Tree()["f"]] = true
	}
	assert.Equal(t, map[string]bool{testkit.OldJSON: true, testkit.NewJSON: true}, contents)
}

func named(name string) operation {
	return operations[slices.IndexFunc(operations, func(op operation) bool { return op.name == name })]
}

// The two-rename writer appends the number of each save to the list in f, or
// starts afresh if f is missing. It stops after so many steps.
const twoRenameSteps = 7

func twoRenameSave(d disk.FS, save, steps int) error {
	top, err := d.OpenDir("")
	if err != nil {
		return err
	}
	defer top.Close()
	list := "["
	if f, err := d.Open("f"); err == nil {
		old, _ := io.ReadAll(f)
		f.Close()
		list = strings.TrimSuffix(string(old), "]\n") + ","
	}
	temp, backup := fmt.Sprintf(".f.new_%d_n.tmp", 1798176140000+10*save), fmt.Sprintf(".f.bak_%d_b.tmp", 1798176140001+10*save)
	put := func(how disk.Access, content string) error {
		f, err := top.Open(temp, how)
		if err != nil {
			return err
		}
		return errors.Join(testkit.ErrorOf(io.WriteString(f, content)), f.Close())
	}
	for _, step := range []func() error{
		func() error { _ = top.Remove("f.lock"); return top.Mkdir("f.lock", 0o755) },
		func() error { return put(disk.Create, "") },
		func() error { return put(disk.Write, fmt.Sprintf("%s%d]\n", list, save)) },
		func() error { return top.Rename("f", backup) },
		func() error { return top.Rename(temp, "f") },
		func() error { return top.Remove(backup) },
		func() error { return top.Remove("f.lock") },
	}[:steps] {
		if err := step(); err != nil && !os.IsNotExist(err) {
			return err
		}
	}
	return nil
}

// saved returns the numbers that sound files hold, temps aside.
func saved(t sim.Tree) (numbers string) {
	for name, content := range t {
		if !strings.Contains(name, ".new_") && strings.HasSuffix(content, "]\n") {
			numbers += content
		}
	}
	return strings.Join(slices.DeleteFunc([]string{"0", "1", "2", "3"}, func(n string) bool { return !strings.Contains(numbers, n) }), "")
}

// survive is the promise that Recover destroys none of these saves, and ends
// with a sound target if any is left.
func survive(numbers string) promise {
	always := func(t sim.Tree) error {
		if left := saved(t); strings.Trim(numbers, left) != "" {
			return fmt.Errorf("of the saves %s only %q are left", numbers, left)
		}
		return nil
	}
	return promise{numbers, always, func(t sim.Tree) error {
		if numbers != "" && !strings.HasSuffix(t["f"], "]\n") {
			return errors.New("the target is not put back")
		}
		return nil
	}}
}

// That writer never syncs, so a power cut can lose its saves before Recover
// has a say. What must survive is what every cut at that moment leaves.
func (x *explorer) twoRename(d *sim.Disk, trace []string, save, saves int) *loss {
	for steps := 1; steps <= twoRenameSteps; steps++ {
		next, trace := d.Kill(), append(slices.Clip(trace), fmt.Sprintf("save %d stops after step %d", save, steps))
		if err := twoRenameSave(next, save, steps); err != nil {
			return &loss{err, next.Tree(), trace}
		}
		sure := saved(next.Tree())
		for _, cut := range next.PowerCuts() {
			left := saved(cut.Tree())
			sure = strings.Map(func(n rune) rune {
				if strings.ContainsRune(left, n) {
					return n
				}
				return -1
			}, sure)
			if l := x.restart(moment{cut, append(slices.Clip(trace), "power cut")}, "", survive(left), 2); l != nil {
				return l
			}
		}
		if l := x.restart(moment{next, trace}, fmt.Sprint(trace), survive(sure), 2); l != nil {
			return l
		}
		// Its next save has to wait 31 s for the lock, and by then all is written.
		if next.Settle(); save < saves {
			if l := x.twoRename(next, trace, save+1, saves); l != nil {
				return l
			}
		}
	}
	return nil
}

func TestRecoverDestroysNoSaveOfTheTwoRenameWriter(t *testing.T) {
	t.Parallel()
	saves := 2
	if testkit.Deep() {
		saves = 3
	}
	x := &explorer{seen: map[string]bool{}}
	report(t, x.twoRename(sim.From(sim.Tree{"f": "[0]\n"}), nil, 1, saves))
	t.Logf("%d states after up to %d saves", x.states, saves)
}

// If Recover dies while the damaged target is out of the way, the program may
// save afresh before the next one runs.
func TestHistoryOutlivesASaveAfterAKilledRecover(t *testing.T) {
	x := &explorer{}
	moments, err := x.record(sim.From(sim.Tree{"f": "", testkit.Backup1: testkit.OldJSON}), nil, func(fsys disk.FS) error { return testkit.RecoverDir("", testkit.On(fsys)) })
	require.NoError(t, err)
	tried := 0
	for _, m := range moments {
		for _, d := range m.disk.PowerCuts() {
			if _, there := d.Tree()["f"]; !there {
				tried++
				d.Age(time.Minute)
				require.NoError(t, atomicfile.WriteFile("f", []byte("[]"), 0o644, testkit.On(d)))
				require.NoError(t, testkit.RecoverDir("", testkit.On(d)))
				require.Contains(t, slices.Collect(maps.Values(d.Tree())), testkit.OldJSON, m.trace)
			}
		}
	}
	assert.Positive(t, tried)
}

// These tests are worth something only if they can fail.
func TestExplorationFindsTheLossInAWeakerProtocol(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		op      string
		dropped sim.Op
		want    string
	}{
		{"WriteFile", sim.FileSync, "neither the old nor the new"},
		{"WriteFile", sim.DirSync, "an acknowledged change is lost"},
		{"WriteFiles", sim.FileSync, "neither the old nor the new"},
		{"WriteFiles", sim.DirSync, "an acknowledged change is lost"},
		{"RemoveAll", sim.DirSync, "half removed"},
		{"Clear", sim.DirSync, "neither the old nor the new"},
		{"Recover a missing file", sim.DirSync, "an acknowledged change is lost"},
	} {
		t.Run(c.op+" without "+string(c.dropped), func(t *testing.T) {
			x := &explorer{filter: sim.Failing(nil, c.dropped)}
			l := x.operation(named(c.op), sim.From(named(c.op).before))
			require.NotNil(t, l)
			assert.ErrorContains(t, l, c.want)
		})
	}
	t.Run("two renames for one", func(t *testing.T) {
		op := named("WriteFile")
		x := &explorer{seen: map[string]bool{}}
		moments, err := x.record(sim.From(op.before), nil, func(fsys disk.FS) error {
			top, err := fsys.OpenDir("")
			require.NoError(t, err)
			defer top.Close()
			return op.run("", testkit.Through(fsys, func(c sim.Call, do func() error) error {
				if c.Op == sim.DirRename {
					return errors.Join(top.Rename("f", testkit.Backup1), do(), top.Remove(testkit.Backup1))
				}
				return do()
			}))
		})
		require.NoError(t, err)
		var l *loss
		for _, m := range moments {
			l = cmp.Or(l, x.crash(m, promise{"", op.whole, op.whole}, 1))
		}
		require.NotNil(t, l)
		assert.ErrorContains(t, l, `f is "": neither the old nor the new`)
	})
}

// After a kill, the two-rename writer's files are in the page cache only.
func TestWhatRecoverPutsBackSurvivesAPowerCut(t *testing.T) {
	for _, wait := range []time.Duration{0, time.Minute} { // its lock looks alive, or abandoned
		d := sim.From(sim.Tree{"f": "[0]\n"})
		require.NoError(t, errors.Join(twoRenameSave(d, 1, twoRenameSteps), twoRenameSave(d, 2, 4)))
		d.Age(wait)
		require.NoError(t, testkit.RecoverDir("", testkit.On(d)))
		for _, cut := range d.PowerCuts() {
			require.Equal(t, "[0,1]\n", cut.Tree()["f"], "after %v", wait)
		}
	}
}

func TestDamagedTargetIsKeptThroughEveryCrash(t *testing.T) {
	both := func(t sim.Tree) error {
		if contents := slices.Collect(maps.Values(t)); !slices.Contains(contents, testkit.CutJSON) || !slices.Contains(contents, testkit.OldJSON) {
			return errors.New("the damaged file or its backup is lost")
		}
		return nil
	}
	x := &explorer{seen: map[string]bool{}}
	report(t, x.restart(moment{disk: sim.From(sim.Tree{"f": testkit.CutJSON, testkit.Backup1: testkit.OldJSON})}, "", promise{"", both, both}, 2))
}
