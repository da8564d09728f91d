#include "server/worker/python_bridge.h"

#include <stdexcept>

#include <google/protobuf/json/json.h>

namespace census {
namespace {

namespace json = google::protobuf::json;
namespace py = pybind11;

void ThrowIfError(const absl::Status& status) {
  if (!status.ok()) throw std::runtime_error(std::string(status.message()));
}

}  // namespace

py::object ToPython(const google::protobuf::Message& message) {
  json::PrintOptions options;
  options.preserve_proto_field_names = true;
  options.always_print_fields_with_no_presence = true;
  std::string text;
  ThrowIfError(json::MessageToJsonString(message, &text, options));
  return py::module_::import("json").attr("loads")(text);
}

void FromPython(const py::handle& object, google::protobuf::Message& message) {
  const py::object text =
      py::module_::import("json").attr("dumps")(object, py::arg("ensure_ascii") = false);
  // An exception's message may hold lone surrogates, which no proto string can.
  ThrowIfError(json::JsonStringToMessage(
      text.attr("encode")("utf-8", "replace").cast<std::string>(), &message));
}

}  // namespace census
