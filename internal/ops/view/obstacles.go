package view

import (
	"fmt"

	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

// Obstacle says what keeps a cell, which may be unknown, from starting a build. It is "" for none.
func Obstacle(obstacle pb.Obstacle, cell string) string {
	var text string
	switch obstacle {
	case pb.Obstacle_OBSTACLE_UNSPECIFIED:
		return ""
	case pb.Obstacle_OBSTACLE_PAUSED:
		return `a paused cluster: see "varroactl cluster status"`
	case pb.Obstacle_OBSTACLE_NO_PLACEMENT:
		if cell == "" {
			return "no Placement: no cell has the job's home slot"
		}
		text = "no Placement: cell %s has none"
	case pb.Obstacle_OBSTACLE_SILENT_MITE:
		text = "a silent mite: cell %s sends no heartbeat"
	case pb.Obstacle_OBSTACLE_NO_SLOT:
		text = "no free build slot on cell %s"
	case pb.Obstacle_OBSTACLE_NO_DISK:
		text = "no room on the disk of cell %s"
	case pb.Obstacle_OBSTACLE_NO_JENKINS:
		text = "no answer from the Jenkins of cell %s"
	case pb.Obstacle_OBSTACLE_NO_DRIVER:
		text = "a mite that starts no builds: that of cell %s has no --driver, or no valid items file"
	default:
		text = "its turn on cell %s"
	}
	return fmt.Sprintf(text, cell)
}
