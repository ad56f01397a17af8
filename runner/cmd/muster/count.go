package main

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"os"

	"github.com/RoaringBitmap/roaring/v2"
	"golang.org/x/sync/errgroup"

	"github.com/muster-engine/muster/bitmapworker/clickhouse"
	"github.com/muster-engine/muster/bitmapworker/client"
)

type countCmd struct{ ruleArgs }

func (c *countCmd) Run(ctx context.Context, servers *Servers) error {
	request, err := c.readRequest()
	if err != nil {
		return err
	}
	pool, err := servers.OpenPool(ctx)
	if err != nil {
		return err
	}
	stopProgress := startProgressDisplay(ctx, pool)
	size, err := client.Count(ctx, pool, request)
	if stopProgress(); err != nil {
		return err
	}
	_, err = fmt.Println(size)
	return err
}

type membersCmd struct{ ruleArgs }

func (c *membersCmd) Run(ctx context.Context, servers *Servers) error {
	request, err := c.readRequest()
	if err != nil {
		return err
	}
	store, members, err := gatherMembers(ctx, servers, request)
	if err != nil {
		return err
	}
	out := bufio.NewWriterSize(os.Stdout, 1<<16)
	err = client.ForEachID(ctx, store, members, func(id []byte) error {
		_, _ = out.Write(id) // a bufio.Writer repeats its first error
		return out.WriteByte('\n')
	})
	if err != nil {
		return err
	}
	return out.Flush()
}

// gatherMembers returns the client numbers of a rule's members. It runs [Servers.OpenCheckedStore] concurrently with the
// gather, because the two take about equally long.
func gatherMembers(ctx context.Context, servers *Servers, request client.Request) (*clickhouse.Store, *roaring.Bitmap, error) {
	store, err := servers.OpenStore(ctx)
	if err != nil {
		return nil, nil, err
	}
	gatherContext, stop := context.WithCancel(ctx)
	defer stop()
	var checkGroup errgroup.Group
	checkGroup.Go(func() error {
		_, err := servers.OpenCheckedStore(ctx)
		if err != nil {
			stop()
		}
		return err
	})
	members, err := client.ReadMembers(ctx, store.PG, client.NewSetStore(store), func() (int64, error) {
		id, err := runProcess(gatherContext, servers, "select audience.gather($1, $2)", string(request.Rule), request.AsOf)
		return id, cmp.Or(checkGroup.Wait(), err)
	})
	return store, members, err
}
