#include "server/worker/formats/python_bridge.h"

#include <stdexcept>

#include <absl/strings/str_cat.h>

namespace census {
namespace {

namespace py = pybind11;
using google::protobuf::FieldDescriptor;
using google::protobuf::Message;
using google::protobuf::Reflection;

// Of a repeated field, the item at `index`.
py::object Read(const Message& message, const FieldDescriptor* field, int index) {
  const Reflection& read = *message.GetReflection();
  const bool single = !field->is_repeated();
  switch (field->cpp_type()) {
    case FieldDescriptor::CPPTYPE_STRING:
      return py::str(single ? read.GetString(message, field)
                            : read.GetRepeatedString(message, field, index));
    case FieldDescriptor::CPPTYPE_INT32:
      return py::int_(single ? read.GetInt32(message, field)
                             : read.GetRepeatedInt32(message, field, index));
    case FieldDescriptor::CPPTYPE_BOOL:
      return py::bool_(read.GetBool(message, field));
    case FieldDescriptor::CPPTYPE_ENUM:
      return py::str(std::string(read.GetEnum(message, field)->name()));
    case FieldDescriptor::CPPTYPE_MESSAGE:
      return ToPython(single ? read.GetMessage(message, field)
                             : read.GetRepeatedMessage(message, field, index));
    default:
      throw std::logic_error(absl::StrCat(field->full_name(), " can't cross into Python"));
  }
}

py::object ReadAll(const Message& message, const FieldDescriptor* field) {
  py::list items;
  for (int i = 0; i < message.GetReflection()->FieldSize(message, field); ++i)
    items.append(Read(message, field, i));
  if (!field->is_map()) return items;
  py::dict entries;
  for (const py::handle entry : items) entries[entry["key"]] = entry["value"];
  return entries;
}

// Sets the field, or adds to a repeated one.
void Write(const py::handle& value, const FieldDescriptor* field, Message& message) {
  const Reflection& write = *message.GetReflection();
  const bool single = !field->is_repeated();
  switch (field->cpp_type()) {
    case FieldDescriptor::CPPTYPE_STRING: {
      // An exception's message may hold lone surrogates, which no proto string can.
      const auto bytes = py::reinterpret_steal<py::object>(
          PyUnicode_AsEncodedString(value.ptr(), "utf-8", "replace"));
      if (!bytes) throw py::error_already_set();
      auto text = bytes.cast<std::string>();
      single ? write.SetString(&message, field, std::move(text))
             : write.AddString(&message, field, std::move(text));
      return;
    }
    case FieldDescriptor::CPPTYPE_INT32:
      (write.*(single ? &Reflection::SetInt32 : &Reflection::AddInt32))(&message, field,
                                                                        value.cast<int>());
      return;
    case FieldDescriptor::CPPTYPE_BOOL:
      write.SetBool(&message, field, value.cast<bool>());
      return;
    case FieldDescriptor::CPPTYPE_ENUM:
      if (const auto* known = field->enum_type()->FindValueByName(value.cast<std::string>())) {
        write.SetEnum(&message, field, known);
        return;
      }
      break;
    case FieldDescriptor::CPPTYPE_MESSAGE:
      FromPython(value, single ? *write.MutableMessage(&message, field)
                               : *write.AddMessage(&message, field));
      return;
    default:
      break;
  }
  throw std::runtime_error(absl::StrCat(field->full_name(), " can't take this value"));
}

}  // namespace

py::object ToPython(const Message& message) {
  py::dict object;
  const google::protobuf::Descriptor& type = *message.GetDescriptor();
  for (int i = 0; i < type.field_count(); ++i) {
    const FieldDescriptor* field = type.field(i);
    if (field->has_presence() && !message.GetReflection()->HasField(message, field)) continue;
    object[py::str(field->name().data(), field->name().size())] =
        field->is_repeated() ? ReadAll(message, field) : Read(message, field, 0);
  }
  return object;
}

void FromPython(const py::handle& object, Message& message) {
  for (const auto& [name, value] : object.cast<py::dict>()) {
    const FieldDescriptor* field =
        message.GetDescriptor()->FindFieldByName(name.cast<std::string>());
    if (field == nullptr)
      throw std::runtime_error(
          absl::StrCat(message.GetTypeName(), " has no field ", name.cast<std::string>()));
    if (value.is_none()) continue;
    if (field->is_map()) {
      for (const auto& [key, item] : value.cast<py::dict>())
        Write(py::dict(py::arg("key") = key, py::arg("value") = item), field, message);
    } else if (field->is_repeated()) {
      for (const py::handle item : value) Write(item, field, message);
    } else {
      Write(value, field, message);
    }
  }
}

}  // namespace census
