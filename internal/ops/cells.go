package ops

import (
	"context"
	"time"

	"github.com/varroa-fleet/recorder/internal/ops/view"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

// Cells is a page of cells, by name.
type Cells struct {
	Cells []view.Cell `json:"cells"`
	More
}

func (l Cells) rows() ([]view.Cell, More) { return l.Cells, l.More }

// ListCells lists the cells that have a Placement or a live mite.
func (o Ops) ListCells(ctx context.Context, page Page) (list Cells, err error) {
	fetch := func(page *pb.Page) ([]*pb.Cell, string, error) {
		response, err := o.recorder.ListCells(ctx, &pb.ListCellsRequest{Caller: o.caller, Page: page})
		return response.GetCells(), response.GetNextCursor(), err
	}
	list.Cells, list.More, err = fill(page, view.NewCell, fetch)
	return list, err
}

// findCell returns nil unless the caller can read the cell at once. It only serves to explain something else.
func (o Ops) findCell(ctx context.Context, name string) *pb.Cell {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	for page := new(pb.Page); ; {
		response, _ := o.recorder.ListCells(ctx, &pb.ListCellsRequest{Caller: o.caller, Page: page})
		for _, cell := range response.GetCells() {
			if cell.Name == name {
				return cell
			}
		}
		if page.Cursor = response.GetNextCursor(); page.Cursor == "" {
			return nil
		}
	}
}
