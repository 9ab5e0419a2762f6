/**
 * What a module imports, and its transactional store for use without a chain.
 *
 * @packageDocumentation
 */

export type { BlockRef, Root } from "./shared/bytes.js";
export { type ErrorCode, VerityError } from "./shared/errors.js";
export type {
  EventHandler,
  InitHandler,
  ModuleBlock,
  ModuleChain,
  ModuleConfig,
  ModuleEvent,
  ModuleHandlers,
  ModuleVote,
} from "./shared/modules/events.js";
export {
  getJson,
  getUint64,
  getValue,
  setJson,
  setUint64,
  setValue,
  sortableNumber,
} from "./shared/modules/store/get-set-helpers.js";
export {
  HostError,
  type HostErrorFields,
  type HostErrorKind,
} from "./shared/modules/store/host-error.js";
export {
  type ModuleStore,
  type ModuleStoreOptions,
  openModuleStore,
  purgeModuleStore,
} from "./shared/modules/store/open-module-store.js";
export type { Compaction } from "./shared/modules/store/store-writer.js";
export type { KeyPage, LocalStore } from "./shared/modules/store/types.js";
