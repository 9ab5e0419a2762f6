import type { ChainParameters } from "../../shared/chain-parameters.js";
import type { Logger } from "../../shared/telemetry.js";
import type { ByteSource } from "../../shared/wire/byte-source.js";
import type { Diagnostics } from "../diagnostics/diagnostics.js";
import type { ChainReader, ChainView } from "../engine/chain/reads/committed-chain.js";
import type { Genesis } from "../engine/genesis/genesis-file.js";
import type { ChainHistory } from "../engine/history/chain-history.js";
import type { ImportOptions, ImportResult } from "../engine/ingest/import-result.js";
import type { Maintenance } from "../engine/maintenance/maintenance.js";
import type { Identity } from "../engine/store/format-and-chain-identity.js";
import type { Modules } from "../modules/types.js";
import type { Duties } from "../node/duties/duties.js";
import type { TrustedPeers } from "../node/duties/trusted-peers.js";
import type { ChainEvents } from "../node/events.js";
import type { Gossip } from "../node/gossip/gossip.js";
import type { Responder } from "../node/serve/responder.js";
import type { SigningGuard } from "../node/signing/signing-guard.js";
import type { Sync } from "../node/sync/sync-api.js";

/** An open database. A call that changes it resolves once the change is committed. */
export interface Database
  extends ChainParameters,
    ChainReader,
    ChainHistory,
    Gossip,
    Duties,
    TrustedPeers,
    Sync,
    Maintenance,
    Diagnostics {
  /** The chain and the storage format that the database belongs to. */
  readonly identity: Identity;
  /** In Unix seconds. */
  readonly genesisTime: number;
  /** The size of the registry, which never changes. */
  readonly validatorCount: number;
  /** Whether a verifier checks proofs and signatures. */
  readonly verifies: boolean;
  /** Where it reports, for the parts of a node that are built around it. */
  readonly logger: Logger;
  /** Answers the requests of peers. */
  readonly serve: Responder;
  /** The signing watermarks. */
  readonly signing: SigningGuard;
  /** The plug-ins that follow the chain. */
  readonly modules: Modules;

  /**
   * Imports a BlocksByRange response. Bad input does not throw: it ends the import, and the
   * result's `failure` says where and why. Importing the same bytes again resumes.
   */
  importResponse(source: ByteSource, options?: ImportOptions): Promise<ImportResult>;
  /** What defines the chain. `formatGenesis` makes a `config.yaml` of it. */
  getGenesis(): Genesis;
  /** A view of the newest commit. Close it when done. */
  openView(): ChainView;
  /** Adds a listener, and returns the function that removes it. */
  on<Name extends keyof ChainEvents>(
    name: Name,
    listener: (detail: ChainEvents[Name]) => unknown,
  ): () => void;
  /** Throws `CLOSED` once closing has begun, or the error that stopped the writer. */
  checkHealth(): void;
  /** The metrics, in Prometheus's text format. */
  metrics(): Promise<string>;
  /** Stops imports after the current commit, syncs, and releases all threads and files. */
  close(): Promise<void>;
}
