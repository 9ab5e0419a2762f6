import type Binding from "rocksdb-native";
import { loadNative } from "../../../shared/load-native.js";

export const RocksDB = loadNative<typeof Binding>("rocksdb-native");
export type RocksDB = Binding;
