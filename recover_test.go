package atomicfile_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/atomicfile/atomicfile"
	"github.com/atomicfile/atomicfile/internal/sim"
)

var keptDigits = regexp.MustCompile(`kept-\d+`)

// brief gives a report on one line, without the directory or chance digits.
func brief(r atomicfile.Report, dir string) string {
	text := strings.NewReplacer(dir+string(filepath.Separator), "", "\n", ", ", `\`, "/").Replace(r.String())
	return keptDigits.ReplaceAllString(text, "kept-N")
}

// recoverChecked runs Recover, having checked that Inspect foretells it.
func recoverChecked(t *testing.T, dir, path string, opts ...atomicfile.Option) string {
	t.Helper()
	before := look(t, dir)
	foretold, err := atomicfile.Inspect(t.Context(), path, opts...)
	require.NoError(t, err)
	require.Equal(t, before, look(t, dir), "Inspect changed something")
	report, err := atomicfile.Recover(t.Context(), path, opts...)
	require.NoError(t, err)
	assert.Equal(t, report, foretold)
	return brief(report, dir)
}

func TestRecordedCrashesRecover(t *testing.T) {
	const name, lock = "ui_messages.json", "ui_messages.json.lock"
	for state, last := range map[string]string{"before-first-rename": "first", "between-renames": "first", "after-second-rename": "second"} {
		for _, locked := range []string{"no lock", "abandoned lock", "fresh lock"} {
			t.Run(state+"/"+locked, func(t *testing.T) {
				recorded := look(t, "testdata/two-rename/"+state)
				dir := plant(t, recorded)
				if locked != "no lock" {
					plantIn(t, dir, tree{lock: sim.Directory})
					age(t, filepath.Join(dir, lock), -time.Second)
				}
				if locked == "fresh lock" {
					assert.Contains(t, recoverChecked(t, dir, dir), "busy "+lock)
					got := look(t, dir)
					assert.Equal(t, union(recorded, tree{lock: sim.Directory, name: got[name]}), got)
					assert.Regexp(t, last+`"}]$`, got[name], "a restart one second after the kill finds its file")
				}
				if locked != "no lock" {
					age(t, filepath.Join(dir, lock), 32*time.Second)
				}
				recoverChecked(t, dir, dir)
				got := look(t, dir)
				assert.Len(t, got, 1)
				assert.Regexp(t, `^\[.*`+last+`"}]$`, got[name])
			})
		}
	}
}

func TestDecisionTable(t *testing.T) {
	const v1, v2, v3, cut, zeros, typo = "[1]", "[2]", "[3]", "[1,", "\x00\x00\x00", "[1,]"
	validator := atomicfile.WithValidator(func(target string, data []byte) error {
		if filepath.Base(target) != "f" || !bytes.HasPrefix(data, []byte("ok")) {
			return errors.New("bad")
		}
		return nil
	})
	for _, c := range []struct {
		name          string
		before, after tree // a nil after is the same as before
		report        string
		opt           atomicfile.Option
	}{
		{"nothing", tree{"f": typo}, nil, "nothing to recover", nil},
		{"sound, a temp", tree{"f": v1, new1: v2}, tree{"f": v1}, "removed " + new1, nil},
		{"sound, a finished backup", tree{"f": v2, bak1: v1, new2: v3}, tree{"f": v2}, "removed " + bak1 + ", removed " + new2, nil},
		{"sound, an unfinished backup", tree{"f": v3, bak1: v1, new1: v2}, tree{"f": v3, "f.kept-1": v1}, "removed " + new1 + ", kept f.kept-N", nil},
		{"sound, an unfinished twin", tree{"f": v1, bak1: v1, new1: v2}, tree{"f": v1}, "removed " + bak1 + ", removed " + new1, nil},
		{"sound, an unsound backup", tree{"f": v2, bak1: cut}, tree{"f": v2, "f.kept-1": cut}, "kept f.kept-N", nil},
		{"sound in UTF-16", tree{"f": "\xff\xfe1\x00", bak1: v1}, tree{"f": "\xff\xfe1\x00"}, "removed " + bak1, nil},
		{"missing, no backup", tree{new1: v1}, tree{}, "removed " + new1, nil},
		{"missing, two backups", tree{bak1: v1, bak2: v2}, tree{"f": v2}, "promoted f, removed " + bak1, nil},
		{"missing, the older unfinished", tree{bak1: v1, new1: v3, bak2: v2}, tree{"f": v2, "f.kept-1": v1}, "promoted f, removed " + new1 + ", kept f.kept-N", nil},
		{"missing, the newer unsound", tree{bak1: v1, bak2: typo}, tree{"f": v1, "f.kept-1": typo}, "promoted f, kept f.kept-N", nil},
		{"missing, none sound", tree{bak1: cut, new1: v2}, nil, "kept " + bak1 + ", kept " + new1, nil},
		{"empty", tree{"f": "", bak1: v1}, tree{"f": v1, "f.kept-1": ""}, "promoted f, kept f.kept-N", nil},
		{"cut short", tree{"f": cut, bak1: v1}, tree{"f": v1, "f.kept-1": cut}, "promoted f, kept f.kept-N", nil},
		{"NUL-filled", tree{"f": zeros, bak1: v1, bak2: cut}, tree{"f": v1, "f.kept-1": zeros, "f.kept-2": cut}, "promoted f, kept f.kept-N, kept f.kept-N", nil},
		{"damaged, no backup", tree{"f": cut, new1: v1}, nil, "kept " + new1, nil},
		{"a typo", tree{"f": typo, bak1: v1}, nil, "kept " + bak1, nil},
		{"a directory", tree{"f": sim.Directory, bak1: v1}, nil, "kept " + bak1, nil},
		{"a lock that is not empty", tree{"f": v1, new1: v2, "f.lock": sim.Directory, "f.lock/x": ""}, nil, "busy " + new1 + ", busy f.lock", nil},
		{"a lock alone", tree{"f.lock": sim.Directory}, nil, "nothing to recover", nil},
		{"a lock that is a file", tree{"f": v1, new1: v2, "f.lock": "x"}, nil, "busy " + new1 + ", busy f.lock", nil},
		{"validator", tree{"f": v1, bak1: "ok"}, tree{"f": "ok", "f.kept-1": v1}, "promoted f, kept f.kept-N", validator},
		{"spare, missing", tree{"f.bak": "any"}, tree{"f": "any"}, "promoted f", nil},
		{"spare, present", tree{"f": "", "f.bak": v1}, nil, "nothing to recover", nil},
		{"spare, passing", tree{"f": "ok2", "f.bak": "ok1"}, nil, "nothing to recover", validator},
		{"spare, failing target", tree{"f": "no", "f.bak": "ok"}, tree{"f": "ok", "f.kept-1": "no"}, "promoted f, kept f.kept-N", validator},
		{"spare, failing itself", tree{"f.bak": "no"}, nil, "kept f.bak", validator},
	} {
		t.Run(c.name, func(t *testing.T) {
			if c.after == nil {
				c.after = c.before
			}
			for _, path := range []string{"", "/f"} {
				dir := plant(t, c.before)
				if c.before["f.lock"] != "" {
					age(t, dir+"/f.lock", time.Hour)
				}
				if c.before["f"] == sim.Directory {
					path = ""
				}
				assert.Equal(t, c.report, recoverChecked(t, dir, dir+path, dotBak, c.opt))
				assert.Equal(t, c.after.String(), look(t, dir).String())
				assert.NotRegexp(t, "promoted|removed", recoverChecked(t, dir, dir+path, dotBak, c.opt), "a second run")
			}
		})
	}
}

func TestLookAlikesAreNeverTouched(t *testing.T) {
	files := tree{".d.new_1798176144862_abc.tmp": sim.Directory, ".d.atomicfile-tmp-1-1": sim.Directory, "f.lock": sim.Directory}
	for _, name := range strings.Fields(`f.bak f.tmp .f.tmp f.1 app.log.1 f~ f.kept-12 Cargo.lock .f.swp
		.f.bak_179817614487_abc.tmp .f.bak_17981761448733_abc.tmp .g.bak_1798176144873_ABC.tmp .f.bak_1798176144873_.tmp
		f.bak_1798176144873_abc.tmp .f.bak_1798176144873_abc.tmp.txt .f.old_1798176144873_abc.tmp ..bak_1798176144873_abc.tmp
		.f.atomicfile-tmp-1 .f.atomicfile-tmp-1-x f.atomicfile-tmp-1-1 .f.atomicfile-old- .f.atomicfile-lock2 .atomicfile-lock
		.f.123.not-a-uuid.tmp f.123.0f8fad5b-d9cb-469f-a165-70867728950e.tmp`) {
		files[name] = "[]"
		assert.False(t, atomicfile.IsTemp(name), name)
	}
	dir := plant(t, files)
	for name := range files {
		age(t, filepath.Join(dir, name), 48*time.Hour)
	}
	assert.Equal(t, "nothing to recover", recoverChecked(t, dir, dir))
	assert.Equal(t, files, look(t, dir))
}

func TestOwnLeftoversGoOnlyWhenTheirOwnerIsDead(t *testing.T) {
	dead := tree{"a/b/.f.atomicfile-tmp-1-2": "x", ".f.atomicfile-lock": "", ".f.atomicfile-gate": "", ".t.atomicfile-old-3/x/" + bak1: "[]"}
	dir := plant(t, dead)
	live, err := atomicfile.Create(dir+"/live", 0o644)
	require.NoError(t, err)
	defer live.Close()
	unlock := hold(t, dir+"/held")
	for name := range look(t, dir) {
		assert.Equal(t, strings.Contains(filepath.Base(name), "atomicfile"), atomicfile.IsTemp(filepath.Join(dir, name)), name)
		if strings.Contains(name, "live") {
			age(t, filepath.Join(dir, name), 48*time.Hour)
		}
	}
	assert.Regexp(t, `^removed .f.atomicfile-gate, removed .f.atomicfile-lock, removed .t.atomicfile-old-3, removed a/b/.f.atomicfile-tmp-1-2, `+
		`busy .held.atomicfile-lock, busy .live.atomicfile-tmp-\d+-\d+$`, recoverChecked(t, dir, dir))
	require.NoError(t, errors.Join(live.Commit(), unlock()))
	assert.Equal(t, tree{"a": sim.Directory, "a/b": sim.Directory, "live": ""}, look(t, dir))
}

func TestWriterOutlivesARecoverThatTakesItsTemp(t *testing.T) {
	dir, raced := t.TempDir()+"/", false
	require.NoError(t, write("f")(dir, hooked(func(c sim.Call, do func() error) error {
		if c.Op == "File.TryLock" && !raced {
			raced = true
			report, err := atomicfile.Recover(t.Context(), dir)
			require.NoError(t, err)
			require.Len(t, report.Removed, 1)
		}
		return do()
	})))
	assert.Equal(t, tree{"f": newJSON}, look(t, dir))
}

func TestOtherWritersLeftovers(t *testing.T) {
	const uuid = ".0f8fad5b-d9cb-469f-a165-70867728950e.tmp"
	ages := map[string]int{
		".f.1" + uuid: 61, ".f.2" + uuid: 59, "f.tmp1": 61, "f.tmp1x": 61, "xf.tmp1": 61, "g.1": 10, "g.2": 5, "g.3": 70,
	}
	dir := t.TempDir()
	for name, minutes := range ages {
		age(t, filepath.Join(plantIn(t, dir, tree{name: name}), name), time.Duration(minutes)*time.Minute)
	}
	assert.Equal(t, "promoted g, removed .f.1"+uuid+", removed f.tmp1, busy .f.2"+uuid, recoverChecked(t, dir, dir,
		atomicfile.WithTemps(regexp.MustCompile(`(f)\.tmp\d`)), atomicfile.WithTemps(regexp.MustCompile(`(g)\.\d`)),
		atomicfile.WithBackups(regexp.MustCompile(`(g)\.\d`))))
	assert.Equal(t, "g.2", look(t, dir)["g"])
	assert.Len(t, look(t, dir), 6)
	require.ErrorIs(t, others["Recover"](dir, atomicfile.WithBackups(regexp.MustCompile(`.*\.bak`))), fs.ErrInvalid)
}

func TestRecoverOfOneTargetLeavesTheRest(t *testing.T) {
	rest := tree{".g.atomicfile-tmp-1-1": "", ".g.bak_1798176144873_a.tmp": "[]"}
	dir := plant(t, union(rest, tree{bak1: oldJSON, ".f.atomicfile-tmp-1-1": ""}))
	assert.Equal(t, "promoted f, removed .f.atomicfile-tmp-1-1", recoverChecked(t, dir, dir+"/f"))
	assert.Equal(t, union(rest, tree{"f": oldJSON}), look(t, dir))
	assert.Equal(t, "nothing to recover", recoverChecked(t, dir, dir+"/no/such/thing"))
}

func TestRecoverAndClearTakeADirectoryByAnySpelling(t *testing.T) {
	needSymlinks(t)
	for _, path := range []string{"../d", "../d/", ".", "../link", "../link/", "../link/sub/.."} {
		top := plant(t, tree{"d/sub/" + bak1: oldJSON, "link": "-> d", "d/out": "-> ../out", "out/" + bak1: oldJSON})
		t.Chdir(top + "/d")
		report, err := atomicfile.Recover(t.Context(), path)
		require.NoError(t, err)
		require.Len(t, report.Promoted, 1, path)
		assert.FileExists(t, report.Promoted[0])
		require.NoError(t, others["Clear"](path))
		assert.Equal(t, tree{"d": sim.Directory, "link": "-> d", "out": sim.Directory, "out/" + bak1: oldJSON}, look(t, top), path)
	}
}

func TestRecoverOfALinkLooksBesideBothEnds(t *testing.T) {
	needSymlinks(t)
	dir := plant(t, tree{"l": "-> d/f", ".l.atomicfile-tmp-1-1": "-> x", "d/" + bak1: oldJSON, "d/" + bak2: "-> elsewhere"})
	assert.Equal(t, "promoted d/f, removed .l.atomicfile-tmp-1-1, kept d/"+bak2, recoverChecked(t, dir, dir+"/l"))
}

func TestRecoverUnderAHeldLockOnlyLendsTheBackup(t *testing.T) {
	files := tree{bak1: oldJSON, new1: newJSON, bak2: "["}
	dir := plant(t, files)
	unlock := hold(t, dir+"/f")
	assert.Equal(t, "promoted f, busy .f.atomicfile-lock, busy "+bak1+", busy "+bak2+", busy "+new1, recoverChecked(t, dir, dir))
	require.NoError(t, unlock())
	assert.Equal(t, union(files, tree{"f": oldJSON}), look(t, dir))
}

// A writer that takes no lock can get in at any call.
func TestRecoverLosesNoWriteThatGetsInBetween(t *testing.T) {
	for _, before := range []tree{{bak1: oldJSON, new1: "[7]"}, {"f": "", bak1: oldJSON}, {bak1: oldJSON, "f.lock": sim.Directory}} {
		for n, reached := 1, true; reached; n++ {
			d, calls := sim.From(before), 0
			require.NoError(t, recoverDir("", atomicfile.On(sim.Intercept(d, func(_ sim.Call, do func() error) error {
				if calls++; calls == n {
					require.NoError(t, write("f")("", atomicfile.On(d)))
				}
				return do()
			}))))
			if reached = calls >= n; reached {
				for _, cut := range d.PowerCuts() {
					require.Equal(t, newJSON, cut.Tree()["f"], "a write before call %d on %v", n, before)
				}
			}
		}
	}
}

func TestRecoverBesideALiveTwoRenameWriterNeverLendsAnOldBackup(t *testing.T) {
	d := sim.From(tree{bak1: oldJSON, bak2: newJSON, "f.lock": sim.Directory})
	top, err := d.OpenDir("")
	require.NoError(t, err)
	const bak3 = ".f.bak_1798176160000_c.tmp"
	require.NoError(t, recoverDir("", atomicfile.On(sim.Intercept(d, func(c sim.Call, do func() error) error {
		if c.Op == "Dir.Lstat" && c.Name == bak2 {
			_ = top.Rename(bak2, bak3) // one save has ended, and the next is halfway
		}
		return do()
	}))))
	assert.Equal(t, newJSON, d.Tree()["f"])
}

func TestRecoverHoldsBothLocksAndKeepsTheWritersFresh(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := sim.From(tree{bak1: oldJSON})
		require.NoError(t, recoverDir("", atomicfile.On(d), atomicfile.WithValidator(func(string, []byte) error {
			time.Sleep(2 * time.Minute)
			info, err := d.Lstat("f.lock")
			require.NoError(t, err)
			assert.Less(t, time.Since(info.ModTime), 10*time.Second)
			assert.ErrorIs(t, others["TryLock"]("f", atomicfile.On(d)), atomicfile.ErrLocked)
			return nil
		})))
		assert.Equal(t, tree{"f": oldJSON}, d.Tree())
	})
}

func TestConcurrentRecoversRepairManyTargets(t *testing.T) {
	t.Parallel()
	before, after := tree{}, tree{}
	for i := range 100 {
		before[fmt.Sprintf(".%d.bak_1798176144873_a.tmp", i)] = fmt.Sprint(i)
		after[fmt.Sprint(i)] = fmt.Sprint(i)
	}
	dir := plant(t, before)
	var all sync.WaitGroup
	for range 3 {
		all.Go(func() { assert.NoError(t, recoverDir(dir)) })
	}
	all.Wait()
	require.NoError(t, recoverDir(dir))
	assert.Equal(t, after, look(t, dir))
}

func TestRecoverGoesOnAfterAnErrorAndStopsWithItsContext(t *testing.T) {
	dir := plant(t, tree{"a/" + bak1: oldJSON, "b/" + bak1: oldJSON, "c/" + bak1: oldJSON})
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	report, err := atomicfile.Recover(ctx, dir)
	require.ErrorIs(t, err, context.Canceled)
	assert.Zero(t, report)

	report, err = atomicfile.Recover(t.Context(), dir, hooked(func(c sim.Call, do func() error) error {
		if c.Name == "b" {
			return os.ErrPermission
		}
		return do()
	}))
	require.ErrorIs(t, errorFor(err, filepath.Join(dir, "b")), fs.ErrPermission)
	assert.Equal(t, "promoted a/f, promoted c/f", brief(report, dir))
}

func TestReportLogsAsAGroup(t *testing.T) {
	var log bytes.Buffer
	slog.New(slog.NewTextHandler(&log, nil)).Info("x", "a", atomicfile.Report{Promoted: []string{"f"}, Busy: []string{"g"}}, "b", atomicfile.Report{})
	assert.Contains(t, log.String(), `a.promoted=[f] a.busy=[g] b="nothing to recover"`)
}

// After a power cut and a quick reboot, the dead writer's lock still looks alive.
func TestSaveAfterABusyRecoverDoesNotSupersedeTheHistory(t *testing.T) {
	dir := plant(t, tree{"f": "", bak1: oldJSON, "f.lock": sim.Directory}) + "/"
	require.NoError(t, errors.Join(recoverDir(dir), write("f")(dir)))
	age(t, dir+"f.lock", time.Minute)
	require.NoError(t, recoverDir(dir))
	assert.Equal(t, tree{"f": newJSON, "f.kept-1": oldJSON}.String(), look(t, dir).String())
}

func TestRecoverOnAFullDiskStillLendsTheBackup(t *testing.T) {
	dir := plant(t, tree{bak1: oldJSON})
	require.ErrorIs(t, recoverDir(dir, hooked(failing(syscall.ENOSPC, "Dir.Mkdir"))), syscall.ENOSPC)
	assert.Equal(t, tree{bak1: oldJSON, "f": oldJSON}, look(t, dir))
}

func TestDirectoryThatVanishesIsNoError(t *testing.T) {
	dir := plant(t, tree{"f.lock": sim.Directory})
	require.NoError(t, recoverDir(dir, hooked(func(c sim.Call, do func() error) error {
		err := do()
		if c.Op == "Dir.OpenDir" {
			require.NoError(t, os.Remove(dir+"/f.lock"))
		}
		return err
	})))
}

func TestRecoverListsADirectoryOnlyAFewTimes(t *testing.T) {
	files, lists := tree{}, 0
	for i := range 400 {
		files[fmt.Sprintf(".%d.bak_1798176144873_a.tmp", i)] = "1"
	}
	require.NoError(t, recoverDir("", atomicfile.On(sim.Intercept(sim.From(files), func(c sim.Call, do func() error) error {
		if c.Op == "Dir.List" {
			lists++
		}
		return do()
	}))))
	assert.LessOrEqual(t, lists, 10)
}
