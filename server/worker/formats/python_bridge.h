// Messages cross into Python as dicts in the shape of their proto3 JSON, with the protos' own field
// names, so the loader needs no protobuf package. Conversions throw if the shape is wrong.

#pragma once

#include <google/protobuf/message.h>
#include <pybind11/pybind11.h>

namespace census {

pybind11::object ToPython(const google::protobuf::Message& message);

void FromPython(const pybind11::handle& object, google::protobuf::Message& message);

template <typename Message>
Message FromPython(const pybind11::handle& object) {
  Message message;
  FromPython(object, message);
  return message;
}

}  // namespace census
