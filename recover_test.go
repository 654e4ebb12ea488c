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
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/atomicfile/atomicfile"
	"github.com/atomicfile/atomicfile/internal/sim"
	"github.com/atomicfile/atomicfile/internal/testkit"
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
	before := testkit.Look(t, dir)
	foretold, err := atomicfile.Inspect(t.Context(), path, opts...)
	require.NoError(t, err)
	require.Equal(t, before, testkit.Look(t, dir), "Inspect changed something")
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
				recorded := testkit.Look(t, "testdata/two-rename/"+state)
				dir := testkit.Plant(t, recorded)
				if locked != "no lock" {
					testkit.PlantIn(t, dir, sim.Tree{lock: sim.Directory})
					testkit.Age(t, filepath.Join(dir, lock), -time.Second)
				}
				if locked == "fresh lock" {
					assert.Contains(t, recoverChecked(t, dir, dir), "busy "+lock)
					got := testkit.Look(t, dir)
					assert.Equal(t, testkit.Union(recorded, sim.Tree{lock: sim.Directory, name: got[name]}), got)
					assert.Regexp(t, last+`"}]$`, got[name], "a restart one second after the kill finds its file")
				}
				if locked != "no lock" {
					testkit.Age(t, filepath.Join(dir, lock), 32*time.Second)
				}
				recoverChecked(t, dir, dir)
				got := testkit.Look(t, dir)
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
		before, after sim.Tree // a nil after is the same as before
		report        string
		opt           atomicfile.Option
	}{
		{"nothing", sim.Tree{"f": typo}, nil, "nothing to recover", nil},
		{"sound, a temp", sim.Tree{"f": v1, testkit.Temp1: v2}, sim.Tree{"f": v1}, "removed " + testkit.Temp1, nil},
		{"sound, a finished backup", sim.Tree{"f": v2, testkit.Backup1: v1, testkit.Temp2: v3}, sim.Tree{"f": v2}, "removed " + testkit.Backup1 + ", removed " + testkit.Temp2, nil},
		{"sound, an unfinished backup", sim.Tree{"f": v3, testkit.Backup1: v1, testkit.Temp1: v2}, sim.Tree{"f": v3, "f.kept-1": v1}, "removed " + testkit.Temp1 + ", kept f.kept-N", nil},
		{"sound, an unfinished twin", sim.Tree{"f": v1, testkit.Backup1: v1, testkit.Temp1: v2}, sim.Tree{"f": v1}, "removed " + testkit.Backup1 + ", removed " + testkit.Temp1, nil},
		{"sound, an unsound backup", sim.Tree{"f": v2, testkit.Backup1: cut}, sim.Tree{"f": v2, "f.kept-1": cut}, "kept f.kept-N", nil},
		{"sound in UTF-16", sim.Tree{"f": "\xff\xfe1\x00", testkit.Backup1: v1}, sim.Tree{"f": "\xff\xfe1\x00"}, "removed " + testkit.Backup1, nil},
		{"missing, no backup", sim.Tree{testkit.Temp1: v1}, sim.Tree{}, "removed " + testkit.Temp1, nil},
		{"missing, two backups", sim.Tree{testkit.Backup1: v1, testkit.Backup2: v2}, sim.Tree{"f": v2}, "promoted f, removed " + testkit.Backup1, nil},
		{"missing, the older unfinished", sim.Tree{testkit.Backup1: v1, testkit.Temp1: v3, testkit.Backup2: v2}, sim.Tree{"f": v2, "f.kept-1": v1}, "promoted f, removed " + testkit.Temp1 + ", kept f.kept-N", nil},
		{"missing, the newer unsound", sim.Tree{testkit.Backup1: v1, testkit.Backup2: typo}, sim.Tree{"f": v1, "f.kept-1": typo}, "promoted f, kept f.kept-N", nil},
		{"missing, none sound", sim.Tree{testkit.Backup1: cut, testkit.Temp1: v2}, nil, "kept " + testkit.Backup1 + ", kept " + testkit.Temp1, nil},
		{"empty", sim.Tree{"f": "", testkit.Backup1: v1}, sim.Tree{"f": v1, "f.kept-1": ""}, "promoted f, kept f.kept-N", nil},
		{"cut short", sim.Tree{"f": cut, testkit.Backup1: v1}, sim.Tree{"f": v1, "f.kept-1": cut}, "promoted f, kept f.kept-N", nil},
		{"NUL-filled", sim.Tree{"f": zeros, testkit.Backup1: v1, testkit.Backup2: cut}, sim.Tree{"f": v1, "f.kept-1": zeros, "f.kept-2": cut}, "promoted f, kept f.kept-N, kept f.kept-N", nil},
		{"damaged, no backup", sim.Tree{"f": cut, testkit.Temp1: v1}, nil, "kept " + testkit.Temp1, nil},
		{"a typo", sim.Tree{"f": typo, testkit.Backup1: v1}, nil, "kept " + testkit.Backup1, nil},
		{"a directory", sim.Tree{"f": sim.Directory, testkit.Backup1: v1}, nil, "kept " + testkit.Backup1, nil},
		{"a lock that is not empty", sim.Tree{"f": v1, testkit.Temp1: v2, "f.lock": sim.Directory, "f.lock/x": ""}, nil, "busy " + testkit.Temp1 + ", busy f.lock", nil},
		{"a lock alone", sim.Tree{"f.lock": sim.Directory}, nil, "nothing to recover", nil},
		{"a lock that is a file", sim.Tree{"f": v1, testkit.Temp1: v2, "f.lock": "x"}, nil, "busy " + testkit.Temp1 + ", busy f.lock", nil},
		{"validator", sim.Tree{"f": v1, testkit.Backup1: "ok"}, sim.Tree{"f": "ok", "f.kept-1": v1}, "promoted f, kept f.kept-N", validator},
		{"spare, missing", sim.Tree{"f.bak": "any"}, sim.Tree{"f": "any"}, "promoted f", nil},
		{"spare, present", sim.Tree{"f": "", "f.bak": v1}, nil, "nothing to recover", nil},
		{"spare, passing", sim.Tree{"f": "ok2", "f.bak": "ok1"}, nil, "nothing to recover", validator},
		{"spare, failing target", sim.Tree{"f": "no", "f.bak": "ok"}, sim.Tree{"f": "ok", "f.kept-1": "no"}, "promoted f, kept f.kept-N", validator},
		{"spare, failing itself", sim.Tree{"f.bak": "no"}, nil, "kept f.bak", validator},
	} {
		t.Run(c.name, func(t *testing.T) {
			if c.after == nil {
				c.after = c.before
			}
			for _, path := range []string{"", "/f"} {
				dir := testkit.Plant(t, c.before)
				if c.before["f.lock"] != "" {
					testkit.Age(t, dir+"/f.lock", time.Hour)
				}
				if c.before["f"] == sim.Directory {
					path = ""
				}
				assert.Equal(t, c.report, recoverChecked(t, dir, dir+path, testkit.DotBak, c.opt))
				assert.Equal(t, c.after.String(), testkit.Look(t, dir).String())
				assert.NotRegexp(t, "promoted|removed", recoverChecked(t, dir, dir+path, testkit.DotBak, c.opt), "a second run")
			}
		})
	}
}

func TestLookAlikesAreNeverTouched(t *testing.T) {
	files := sim.Tree{".d.new_1798176144862_abc.tmp": sim.Directory, ".d.atomicfile-tmp-1-1": sim.Directory, "f.lock": sim.Directory}
	for _, name := range strings.Fields(`f.bak f.tmp .f.tmp f.1 app.log.1 f~ f.kept-12 Cargo.lock .f.swp
		.f.bak_179817614487_abc.tmp .f.bak_17981761448733_abc.tmp .g.bak_1798176144873_ABC.tmp .f.bak_1798176144873_.tmp
		f.bak_1798176144873_abc.tmp .f.bak_1798176144873_abc.tmp.txt .f.old_1798176144873_abc.tmp ..bak_1798176144873_abc.tmp
		.f.atomicfile-tmp-1 .f.atomicfile-tmp-1-x f.atomicfile-tmp-1-1 .f.atomicfile-old- .f.atomicfile-lock2 .atomicfile-lock
		.f.123.not-a-uuid.tmp f.123.0f8fad5b-d9cb-469f-a165-70867728950e.tmp`) {
		files[name] = "[]"
		assert.False(t, atomicfile.IsTemp(name), name)
	}
	dir := testkit.Plant(t, files)
	for name := range files {
		testkit.Age(t, filepath.Join(dir, name), 48*time.Hour)
	}
	assert.Equal(t, "nothing to recover", recoverChecked(t, dir, dir))
	assert.Equal(t, files, testkit.Look(t, dir))
}

func TestOwnLeftoversGoOnlyWhenTheirOwnerIsDead(t *testing.T) {
	dead := sim.Tree{"a/b/.f.atomicfile-tmp-1-2": "x", ".f.atomicfile-lock": "", ".f.atomicfile-gate": "", ".t.atomicfile-old-3/x/" + testkit.Backup1: "[]"}
	dir := testkit.Plant(t, dead)
	live, err := atomicfile.Create(dir+"/live", 0o644)
	require.NoError(t, err)
	defer live.Close()
	unlock := testkit.Hold(t, dir+"/held")
	for name := range testkit.Look(t, dir) {
		assert.Equal(t, strings.Contains(filepath.Base(name), "atomicfile"), atomicfile.IsTemp(filepath.Join(dir, name)), name)
		if strings.Contains(name, "live") {
			testkit.Age(t, filepath.Join(dir, name), 48*time.Hour)
		}
	}
	assert.Regexp(t, `^removed .f.atomicfile-gate, removed .f.atomicfile-lock, removed .t.atomicfile-old-3, removed a/b/.f.atomicfile-tmp-1-2, `+
		`busy .held.atomicfile-lock, busy .live.atomicfile-tmp-\d+-\d+$`, recoverChecked(t, dir, dir))
	require.NoError(t, errors.Join(live.Commit(), unlock()))
	assert.Equal(t, sim.Tree{"a": sim.Directory, "a/b": sim.Directory, "live": ""}, testkit.Look(t, dir))
}

func TestWriterOutlivesARecoverThatTakesItsTemp(t *testing.T) {
	dir, raced := t.TempDir()+"/", false
	require.NoError(t, testkit.WriteFile(dir+"f", testkit.Hooked(func(c sim.Call, do func() error) error {
		if c.Op == sim.FileTryLock && !raced {
			raced = true
			report, err := atomicfile.Recover(t.Context(), dir)
			require.NoError(t, err)
			require.Len(t, report.Removed, 1)
		}
		return do()
	})))
	assert.Equal(t, sim.Tree{"f": testkit.NewJSON}, testkit.Look(t, dir))
}

func TestOtherWritersLeftovers(t *testing.T) {
	const uuid = ".0f8fad5b-d9cb-469f-a165-70867728950e.tmp"
	ages := map[string]int{
		".f.1" + uuid: 61, ".f.2" + uuid: 59, "f.tmp1": 61, "f.tmp1x": 61, "xf.tmp1": 61, "g.1": 10, "g.2": 5, "g.3": 70,
	}
	dir := t.TempDir()
	for name, minutes := range ages {
		testkit.Age(t, filepath.Join(testkit.PlantIn(t, dir, sim.Tree{name: name}), name), time.Duration(minutes)*time.Minute)
	}
	assert.Equal(t, "promoted g, removed .f.1"+uuid+", removed f.tmp1, busy .f.2"+uuid, recoverChecked(t, dir, dir,
		atomicfile.WithTemps(regexp.MustCompile(`(f)\.tmp\d`)), atomicfile.WithTemps(regexp.MustCompile(`(g)\.\d`)),
		atomicfile.WithBackups(regexp.MustCompile(`(g)\.\d`))))
	assert.Equal(t, "g.2", testkit.Look(t, dir)["g"])
	assert.Len(t, testkit.Look(t, dir), 6)
	require.ErrorIs(t, testkit.Recover(dir, atomicfile.WithBackups(regexp.MustCompile(`.*\.bak`))), fs.ErrInvalid)
}

func TestRecoverOfOneTargetLeavesTheRest(t *testing.T) {
	rest := sim.Tree{".g.atomicfile-tmp-1-1": "", ".g.bak_1798176144873_a.tmp": "[]"}
	dir := testkit.Plant(t, testkit.Union(rest, sim.Tree{testkit.Backup1: testkit.OldJSON, ".f.atomicfile-tmp-1-1": ""}))
	assert.Equal(t, "promoted f, removed .f.atomicfile-tmp-1-1", recoverChecked(t, dir, dir+"/f"))
	assert.Equal(t, testkit.Union(rest, sim.Tree{"f": testkit.OldJSON}), testkit.Look(t, dir))
	assert.Equal(t, "nothing to recover", recoverChecked(t, dir, dir+"/no/such/thing"))
}

func TestRecoverAndClearTakeADirectoryByAnySpelling(t *testing.T) {
	testkit.NeedSymlinks(t)
	for _, path := range []string{"../d", "../d/", ".", "../link", "../link/", "../link/sub/.."} {
		top := testkit.Plant(t, sim.Tree{"d/sub/" + testkit.Backup1: testkit.OldJSON, "link": "-> d", "d/out": "-> ../out", "out/" + testkit.Backup1: testkit.OldJSON})
		t.Chdir(top + "/d")
		report, err := atomicfile.Recover(t.Context(), path)
		require.NoError(t, err)
		require.Len(t, report.Promoted, 1, path)
		assert.FileExists(t, report.Promoted[0])
		require.NoError(t, testkit.Clear(path))
		assert.Equal(t, sim.Tree{"d": sim.Directory, "link": "-> d", "out": sim.Directory, "out/" + testkit.Backup1: testkit.OldJSON}, testkit.Look(t, top), path)
	}
}

func TestRecoverOfALinkLooksBesideBothEnds(t *testing.T) {
	testkit.NeedSymlinks(t)
	dir := testkit.Plant(t, sim.Tree{"l": "-> d/f", ".l.atomicfile-tmp-1-1": "-> x", "d/" + testkit.Backup1: testkit.OldJSON, "d/" + testkit.Backup2: "-> elsewhere"})
	assert.Equal(t, "promoted d/f, removed .l.atomicfile-tmp-1-1, kept d/"+testkit.Backup2, recoverChecked(t, dir, dir+"/l"))
}

func TestRecoverUnderAHeldLockOnlyLendsTheBackup(t *testing.T) {
	files := sim.Tree{testkit.Backup1: testkit.OldJSON, testkit.Temp1: testkit.NewJSON, testkit.Backup2: "["}
	dir := testkit.Plant(t, files)
	unlock := testkit.Hold(t, dir+"/f")
	assert.Equal(t, "promoted f, busy .f.atomicfile-lock, busy "+testkit.Backup1+", busy "+testkit.Backup2+", busy "+testkit.Temp1, recoverChecked(t, dir, dir))
	require.NoError(t, unlock())
	assert.Equal(t, testkit.Union(files, sim.Tree{"f": testkit.OldJSON}), testkit.Look(t, dir))
}

// A writer that takes no lock can get in at any call.
func TestRecoverLosesNoWriteThatGetsInBetween(t *testing.T) {
	for _, before := range []sim.Tree{{testkit.Backup1: testkit.OldJSON, testkit.Temp1: "[7]"}, {"f": "", testkit.Backup1: testkit.OldJSON}, {testkit.Backup1: testkit.OldJSON, "f.lock": sim.Directory}} {
		for n, reached := 1, true; reached; n++ {
			d, calls := sim.From(before), 0
			require.NoError(t, testkit.RecoverDir("", testkit.Through(d, func(_ sim.Call, do func() error) error {
				if calls++; calls == n {
					require.NoError(t, testkit.WriteFile("f", testkit.On(d)))
				}
				return do()
			})))
			if reached = calls >= n; reached {
				for _, cut := range d.PowerCuts() {
					require.Equal(t, testkit.NewJSON, cut.Tree()["f"], "a write before call %d on %v", n, before)
				}
			}
		}
	}
}

func TestRecoverBesideALiveTwoRenameWriterNeverLendsAnOldBackup(t *testing.T) {
	d := sim.From(sim.Tree{testkit.Backup1: testkit.OldJSON, testkit.Backup2: testkit.NewJSON, "f.lock": sim.Directory})
	top, err := d.OpenDir("")
	require.NoError(t, err)
	const bak3 = ".f.bak_1798176160000_c.tmp"
	require.NoError(t, testkit.RecoverDir("", testkit.Through(d, func(c sim.Call, do func() error) error {
		if c.Op == sim.DirLstat && c.Name == testkit.Backup2 {
			_ = top.Rename(testkit.Backup2, bak3) // one save has ended, and the next is halfway
		}
		return do()
	})))
	assert.Equal(t, testkit.NewJSON, d.Tree()["f"])
}

func TestRecoverHoldsBothLocksAndKeepsTheWritersFresh(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := sim.From(sim.Tree{testkit.Backup1: testkit.OldJSON})
		require.NoError(t, testkit.RecoverDir("", testkit.On(d), atomicfile.WithValidator(func(string, []byte) error {
			time.Sleep(2 * time.Minute)
			info, err := d.Lstat("f.lock")
			require.NoError(t, err)
			assert.Less(t, time.Since(info.ModTime), 10*time.Second)
			assert.ErrorIs(t, testkit.TryLock("f", testkit.On(d)), atomicfile.ErrLocked)
			return nil
		})))
		assert.Equal(t, sim.Tree{"f": testkit.OldJSON}, d.Tree())
	})
}

func TestConcurrentRecoversRepairManyTargets(t *testing.T) {
	t.Parallel()
	before, after := sim.Tree{}, sim.Tree{}
	for i := range 100 {
		before[fmt.Sprintf(".%d.bak_1798176144873_a.tmp", i)] = fmt.Sprint(i)
		after[fmt.Sprint(i)] = fmt.Sprint(i)
	}
	dir := testkit.Plant(t, before)
	var all sync.WaitGroup
	for range 3 {
		all.Go(func() { assert.NoError(t, testkit.RecoverDir(dir)) })
	}
	all.Wait()
	require.NoError(t, testkit.RecoverDir(dir))
	assert.Equal(t, after, testkit.Look(t, dir))
}

func TestRecoverGoesOnAfterAnErrorAndStopsWithItsContext(t *testing.T) {
	dir := testkit.Plant(t, sim.Tree{"a/" + testkit.Backup1: testkit.OldJSON, "b/" + testkit.Backup1: testkit.OldJSON, "c/" + testkit.Backup1: testkit.OldJSON})
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	report, err := atomicfile.Recover(ctx, dir)
	require.ErrorIs(t, err, context.Canceled)
	assert.Zero(t, report)

	report, err = atomicfile.Recover(t.Context(), dir, testkit.Hooked(func(c sim.Call, do func() error) error {
		if c.Name == "b" {
			return os.ErrPermission
		}
		return do()
	}))
	require.ErrorIs(t, testkit.ErrorFor(err, filepath.Join(dir, "b")), fs.ErrPermission)
	assert.Equal(t, "promoted a/f, promoted c/f", brief(report, dir))
}

func TestReportLogsAsAGroup(t *testing.T) {
	var log bytes.Buffer
	slog.New(slog.NewTextHandler(&log, nil)).Info("x", "a", atomicfile.Report{Promoted: []string{"f"}, Busy: []string{"g"}}, "b", atomicfile.Report{})
	assert.Contains(t, log.String(), `a.promoted=[f] a.busy=[g] b="nothing to recover"`)
}

// After a power cut and a quick reboot, the dead writer's lock still looks alive.
func TestSaveAfterABusyRecoverDoesNotSupersedeTheHistory(t *testing.T) {
	dir := testkit.Plant(t, sim.Tree{"f": "", testkit.Backup1: testkit.OldJSON, "f.lock": sim.Directory}) + "/"
	require.NoError(t, errors.Join(testkit.RecoverDir(dir), testkit.WriteFile(dir+"f")))
	testkit.Age(t, dir+"f.lock", time.Minute)
	require.NoError(t, testkit.RecoverDir(dir))
	assert.Equal(t, sim.Tree{"f": testkit.NewJSON, "f.kept-1": testkit.OldJSON}.String(), testkit.Look(t, dir).String())
}

func TestRecoverOnAFullDiskStillLendsTheBackup(t *testing.T) {
	dir := testkit.Plant(t, sim.Tree{testkit.Backup1: testkit.OldJSON})
	require.ErrorIs(t, testkit.RecoverDir(dir, testkit.Hooked(sim.Failing(sim.ErrNoSpace, sim.DirMkdir))), sim.ErrNoSpace)
	assert.Equal(t, sim.Tree{testkit.Backup1: testkit.OldJSON, "f": testkit.OldJSON}, testkit.Look(t, dir))
}

func TestDirectoryThatVanishesIsNoError(t *testing.T) {
	dir := testkit.Plant(t, sim.Tree{"f.lock": sim.Directory})
	require.NoError(t, testkit.RecoverDir(dir, testkit.Hooked(func(c sim.Call, do func() error) error {
		err := do()
		if c.Op == sim.DirOpenDir {
			require.NoError(t, os.Remove(dir+"/f.lock"))
		}
		return err
	})))
}

func TestRecoverListsADirectoryOnlyAFewTimes(t *testing.T) {
	files, lists := sim.Tree{}, 0
	for i := range 400 {
		files[fmt.Sprintf(".%d.bak_1798176144873_a.tmp", i)] = "1"
	}
	require.NoError(t, testkit.RecoverDir("", testkit.Through(sim.From(files), func(c sim.Call, do func() error) error {
		if c.Op == sim.DirList {
			lists++
		}
		return do()
	})))
	assert.LessOrEqual(t, lists, 10)
}
