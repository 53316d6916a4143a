// Lets ctypes call the C++ protobuf that is inside TensorFlow's wheel. Each job returns whether it worked.
#include <memory>
#include <string>

#include "google/protobuf/json/json.h"
#include "google/protobuf/message.h"
#include "google/protobuf/text_format.h"

namespace proto = google::protobuf;

extern "C" {

proto::Message* parse_binary(const char* type_name, const char* data, size_t size) {
  const proto::Descriptor* type = proto::DescriptorPool::generated_pool()->FindMessageTypeByName(type_name);
  proto::Message* message = proto::MessageFactory::generated_factory()->GetPrototype(type)->New();
  return message->ParseFromArray(data, size) ? message : nullptr;
}

bool print_text(const proto::Message* message) {
  std::string text;
  return proto::TextFormat::PrintToString(*message, &text);
}

bool print_json(const proto::Message* message) {
  proto::json::PrintOptions indented;
  indented.add_whitespace = true;
  std::string text;
  return proto::json::MessageToJsonString(*message, &text, indented).ok();
}

bool parse_text(const proto::Message* like, const char* data, size_t size) {
  std::unique_ptr<proto::Message> message(like->New());
  return proto::TextFormat::ParseFromString(absl::string_view(data, size), message.get());
}

bool parse_json(const proto::Message* like, const char* data, size_t size) {
  std::unique_ptr<proto::Message> message(like->New());
  return proto::json::JsonStringToMessage(absl::string_view(data, size), message.get()).ok();
}
}
