// Cache has several processes build and use the entries of a cache, while
// another clears it again and again. The clear keeps the entry "toolchain", and
// the key "settings" in state.json.
//
//	go run ./examples/cache DIR
package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"log"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/atomicfile/atomicfile"
)

// A cache is a directory of entries, each a directory, beside state.json.
type cache string

type state = map[string]json.RawMessage

var parents = atomicfile.WithParents(0o755)

// use reads an entry, having built it if need be. While it holds the shared
// lock, no clear can take the entry away. An entry appears whole or not at all,
// and of two processes that build it at once, one wins.
func (c cache) use(ctx context.Context, key string) error {
	entry := filepath.Join(string(c), key)
	unlock, err := atomicfile.RLock(ctx, entry, parents)
	if err != nil {
		return err
	}
	defer unlock()

	build := func(dir string) error {
		return os.WriteFile(filepath.Join(dir, "output"), []byte("built from "+key), 0o644)
	}
	if err := atomicfile.ReplaceDir(ctx, entry, 0o755, build, atomicfile.IfAbsent()); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	output, err := atomicfile.ReadFile(entry + "/output")
	if err != nil || string(output) != "built from "+key {
		return errors.Join(err, fmt.Errorf("the entry %s is broken", key))
	}
	return c.set(ctx, key, fmt.Sprint(time.Now().Unix()))
}

func (c cache) edit(ctx context.Context, change func(state)) error {
	return atomicfile.UpdateJSON(ctx, filepath.Join(string(c), "state.json"), 0o644, func(s *state) error {
		if *s == nil {
			*s = state{}
		}
		change(*s)
		return nil
	}, parents)
}

func (c cache) set(ctx context.Context, key, value string) error {
	return c.edit(ctx, func(s state) { s[key] = json.RawMessage(value) })
}

func (c cache) clear(ctx context.Context) error {
	return errors.Join(
		atomicfile.Clear(ctx, string(c), func(name string) bool { return name == "toolchain" || name == "state.json" }),
		c.edit(ctx, func(s state) {
			maps.DeleteFunc(s, func(key string, _ json.RawMessage) bool { return key != "settings" })
		}),
	)
}

func (c cache) work(ctx context.Context) (err error) {
	for i := 0; i < 20 && err == nil; i++ {
		err = c.use(ctx, []string{"toolchain", "a", "b", "c"}[i%4])
	}
	return err
}

// run starts three copies of this program as workers, and clears until they end.
func (c cache) run(ctx context.Context) (clears int, err error) {
	self, err := os.Executable()
	if err != nil {
		return 0, err
	}
	_, err = atomicfile.Recover(ctx, string(c))
	if err = errors.Join(err, c.set(ctx, "settings", `{"mirror":"near"}`)); err != nil {
		return 0, err
	}
	const workers = 3
	ended := make(chan error, workers)
	for range workers {
		cmd := exec.CommandContext(ctx, self, string(c))
		cmd.Env, cmd.Stderr = append(os.Environ(), "CACHE_WORKER=1"), os.Stderr
		go func() { ended <- cmd.Run() }()
	}
	for running := workers; running > 0; clears++ {
		select {
		case workerErr := <-ended:
			running, err = running-1, errors.Join(err, workerErr)
		case <-time.After(10 * time.Millisecond):
		}
		err = errors.Join(err, c.clear(ctx))
	}
	return clears, err
}

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: cache DIR")
	}
	ctx := context.Background()
	if os.Getenv("CACHE_WORKER") != "" {
		if err := cache(os.Args[1]).work(ctx); err != nil {
			log.Fatal(err)
		}
		return
	}
	c := cache(filepath.Join(os.Args[1], "example-cache")) // not DIR itself, which would be cleared
	clears, err := c.run(ctx)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("3 workers used %s through %d clears, and none met a broken entry\n", c, clears)
}
