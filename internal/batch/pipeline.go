package batch

import "sync"

// These bounds keep a pipeline near 150 descriptors at most.
const (
	lotSize  = 48 // files, one descriptor each
	maxLots  = 2  // being synced, while a third is gathered
	maxSyncs = 16 // at once, in a lot
)

// A Staged is a file that has been written and not yet synced.
type Staged struct {
	WriteBack func()       // starts to write it out
	Finish    func() error // syncs and closes it, on some other goroutine
}

// A Pipeline gathers a whole lot of files before it syncs any, so that the first
// sync finds them all on their way to the disk, and one journal commit serves
// them all. Meanwhile its caller goes on to the next lot. The zero value is
// ready for use, and must be drained.
type Pipeline struct {
	gathered []job
	lots     []func() // each waits for a lot, and gives out its results
}

type job struct {
	file Staged
	done func(error)
}

// Add takes a file. A later Add or Drain calls done with its result.
func (p *Pipeline) Add(file Staged, done func(error)) {
	p.gathered = append(p.gathered, job{file, done})
	if len(p.gathered) < lotSize {
		return
	}
	if len(p.lots) == maxLots {
		p.awaitLot()
	}
	p.startLot()
}

// Drain finishes all files so far, even if some panic.
func (p *Pipeline) Drain() {
	p.startLot()
	for range p.lots {
		defer p.awaitLot()
	}
}

func (p *Pipeline) startLot() {
	jobs := p.gathered
	p.gathered = nil
	writeBack := sync.OnceFunc(func() {
		for _, j := range jobs {
			j.file.WriteBack()
		}
	})
	wait := start(jobs, func(j job) error {
		writeBack()
		return j.file.Finish()
	})
	p.lots = append(p.lots, func() {
		for i, err := range wait() {
			jobs[i].done(err)
		}
	})
}

func (p *Pipeline) awaitLot() {
	oldest := p.lots[0]
	p.lots = p.lots[1:]
	oldest()
}

// start calls do on all items in the background, several at once. The function
// that it returns waits for their errors, in order, and passes on any panic.
func start[T any](items []T, do func(T) error) (wait func() []error) {
	errs, panics := make([]error, len(items)), make([]any, len(items))
	try := func(i int) {
		defer func() { panics[i] = recover() }()
		errs[i] = do(items[i])
	}
	todo := make(chan int, len(items))
	for i := range items {
		todo <- i
	}
	close(todo)
	var workers sync.WaitGroup
	for range min(len(items), maxSyncs) {
		workers.Go(func() {
			for i := range todo {
				try(i)
			}
		})
	}
	return func() []error {
		workers.Wait()
		for _, v := range panics {
			if v != nil {
				panic(v)
			}
		}
		return errs
	}
}
