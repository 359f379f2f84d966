// Package rigs makes up a pool of test rigs of any size, and a mix of requests that it can meet.
package rigs

import (
	"strconv"

	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

const (
	// Name is the pool's.
	Name = "rigs"
	// Rack is how many members a rack has. A pool has at least one rack.
	Rack = 10
)

// Member returns the name of a member.
func Member(i int) string { return "rig-" + strconv.Itoa(i) }

// Pool returns a pool of so many members. Half have os=linux, and a fifth have a gpu.
func Pool(members int) *pb.Pool {
	pool := &pb.Pool{Name: Name}
	for i := range members {
		labels := map[string]string{
			"id": strconv.Itoa(i), "rack": strconv.Itoa(i / Rack), "os": []string{"linux", "windows"}[i%2],
		}
		if i%5 == 0 {
			labels["gpu"] = "true"
		}
		pool.Members = append(pool.Members, &pb.PoolMember{
			Name: Member(i), Labels: labels, Properties: map[string]string{"host": Member(i) + ".lab.example.com"},
		})
	}
	return pool
}

// Team returns an owner's Team with these pools.
func Team(owner string, pools ...*pb.Pool) *pb.Object {
	return &pb.Object{Name: owner, Spec: &pb.Object_Team{Team: &pb.TeamSpec{Locks: &pb.LockRules{Pools: pools}}}}
}

// Request returns the selector and the quantity of a waiter for Pool(members). Of each ten waiters, three take any
// member, three a large part of the pool, two one rack, and two one member.
func Request(waiter, members int) (selector string, quantity int) {
	turn := waiter / 10
	rack := "rack=" + strconv.Itoa(turn%(members/Rack))
	switch waiter % 10 {
	case 0:
		return "os=linux", 1
	case 1:
		return "gpu", 1
	case 2:
		return "!gpu,os!=linux", 2
	case 3:
		return rack, 4
	case 4:
		return rack + ",os=windows", 1
	case 5:
		return "id=" + strconv.Itoa(turn%members), 1
	case 6:
		return "id=" + strconv.Itoa(members-1-turn%members), 1
	case 7:
		return "", 3
	default:
		return "", 1
	}
}
