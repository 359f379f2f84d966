package server

import (
	"context"
	"slices"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/varroa-fleet/recorder/fsm"
	"github.com/varroa-fleet/recorder/internal/limits"
	"github.com/varroa-fleet/recorder/internal/node/blobs"
	"github.com/varroa-fleet/recorder/internal/protocol/refusal"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

func (s *Server) checkBlobTier() *pb.Refusal {
	if s.cfg.Blobs.Mode != blobs.ModeS3 {
		return refusal.New(pb.Code_CODE_NOT_CONFIGURED,
			"artifacts need the S3 blob tier; set recordStore.blobs.mode to s3 (--blobs-mode of varroad recorder)")
	}
	return nil
}

// unsigned keeps the details, which name the node's files, for the node's log.
func (s *Server) unsigned(err error) error {
	s.cfg.Logger.Error("could not sign a URL of the blob tier", "error", err)
	return refusal.Err(refusal.New(pb.Code_CODE_INTERNAL,
		"the recorder could not sign a URL of the blob tier; see the leader's log"))
}

func (s *Server) SignDownload(ctx context.Context, req *pb.SignDownloadRequest) (*pb.SignDownloadResponse, error) {
	if r := refusal.First(checkRun(req.Run), limits.CheckArtifactPath(req.Path)); r != nil {
		return nil, refusal.Err(r)
	}
	var run *pb.Run
	if err := s.read(ctx, req.Caller, func(v fsm.View) (r *pb.Refusal) {
		run, _, r = v.Runs.Get(storedCaller(req.Caller), req.Run)
		return refusal.First(r, s.checkBlobTier())
	}); err != nil {
		return nil, err
	}
	i := slices.IndexFunc(run.Artifacts, func(a *pb.Artifact) bool { return a.Path == req.Path })
	if i < 0 {
		why := ""
		if run.State != pb.RunState_RUN_STATE_COMPLETED {
			why = "; it is not completed yet"
		}
		return nil, refusal.Err(refusal.New(pb.Code_CODE_NOT_FOUND, "run %s has no artifact %q%s", run.Id, req.Path, why))
	}
	signed, err := s.cfg.Blobs.Download(ctx, blobs.Object{
		Tenant: run.Tenant, Run: run.Id, SHA256: run.Artifacts[i].Sha256,
	}, req.Path)
	if err != nil {
		return nil, s.unsigned(err)
	}
	return &pb.SignDownloadResponse{
		Url: signed.URL, Expires: timestamppb.New(signed.Expires), Artifact: run.Artifacts[i],
	}, nil
}

func (s *Server) SignUpload(ctx context.Context, req *pb.SignUploadRequest) (*pb.SignUploadResponse, error) {
	if r := refusal.First(limits.CheckTenant(req.Caller), checkRun(req.Run), limits.CheckArtifacts(req.Artifact)); r != nil {
		return nil, refusal.Err(r)
	}
	if err := s.read(ctx, req.Caller, func(v fsm.View) *pb.Refusal {
		return refusal.First(v.Runs.CheckUpload(storedCaller(req.Caller), req.Run), s.checkBlobTier())
	}); err != nil {
		return nil, err
	}
	signed, err := s.cfg.Blobs.Upload(ctx, blobs.Object{Tenant: req.Caller.Tenant, Run: req.Run, SHA256: req.Artifact.Sha256})
	if err != nil {
		return nil, s.unsigned(err)
	}
	return &pb.SignUploadResponse{Url: signed.URL, Headers: signed.Headers, Expires: timestamppb.New(signed.Expires)}, nil
}
