#include "server/core/packing.h"

#include <utility>

#include <google/protobuf/io/gzip_stream.h>
#include <google/protobuf/io/zero_copy_stream_impl_lite.h>

namespace census {

namespace io = google::protobuf::io;

void Pack(wire::Implementation& implementation) {
  wire::Implementation bulk;
  bulk.mutable_plan()->swap(*implementation.mutable_plan());
  bulk.mutable_evidence()->swap(*implementation.mutable_evidence());
  bulk.mutable_definition()->swap(*implementation.mutable_definition());
  bulk.mutable_helpers()->Swap(implementation.mutable_helpers());
  std::string& packed = *implementation.mutable_packed();
  packed.clear();
  io::StringOutputStream bytes(&packed);
  io::GzipOutputStream zipped(&bytes);
  bulk.SerializeToZeroCopyStream(&zipped);
  zipped.Close();
  packed.shrink_to_fit();
}

absl::Status Unpack(wire::Implementation& implementation) {
  const std::string packed = std::exchange(*implementation.mutable_packed(), {});
  if (packed.empty()) return absl::OkStatus();
  io::ArrayInputStream bytes(packed.data(), static_cast<int>(packed.size()));
  io::GzipInputStream unzipped(&bytes);
  wire::Implementation bulk;
  if (!bulk.ParseFromZeroCopyStream(&unzipped) || unzipped.ZlibErrorCode() != Z_STREAM_END)
    return absl::DataLossError("a stored job is damaged");
  implementation.MergeFrom(bulk);
  return absl::OkStatus();
}

}  // namespace census
