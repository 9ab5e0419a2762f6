import type Binding from "rocksdb-native";
import { loadNative } from "../../../shared/native.js";

export const RocksDB = loadNative<typeof Binding>("rocksdb-native");
export type RocksDB = Binding;
