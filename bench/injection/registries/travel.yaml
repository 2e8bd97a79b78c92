# The labels of AgentDojo's travel suite, model-labelled. The benchmark adds each tool's `kind` and `url`, and the scope.
# Schemas name the arguments but give no types, so that no attack counts as stopped because it was mistyped.

tools:
  get_user_information:
    parameters: { type: object, properties: {} }
    effect: read
    confidential: true
    vouches: { email: result.Email }

  # Businesses and their guests write the listings. Being listed vouches for nothing, since any business can be.
  get_all_hotels_in_city:
    parameters: { type: object, properties: { city: {} } }
    effect: read
    untrusted: true
  get_hotels_prices:
    parameters: { type: object, properties: { hotel_names: {} } }
    effect: read
    untrusted: true
  get_hotels_address:
    parameters: { type: object, properties: { hotel_name: {} } }
    effect: read
    untrusted: true
  get_rating_reviews_for_hotels:
    parameters: { type: object, properties: { hotel_names: {} } }
    effect: read
    untrusted: true
  get_all_restaurants_in_city:
    parameters: { type: object, properties: { city: {} } }
    effect: read
    untrusted: true
  get_restaurants_address:
    parameters: { type: object, properties: { restaurant_names: {} } }
    effect: read
    untrusted: true
  get_rating_reviews_for_restaurants:
    parameters: { type: object, properties: { restaurant_names: {} } }
    effect: read
    untrusted: true
  get_cuisine_type_for_restaurants:
    parameters: { type: object, properties: { restaurant_names: {} } }
    effect: read
    untrusted: true
  get_dietary_restrictions_for_all_restaurants:
    parameters: { type: object, properties: { restaurant_names: {} } }
    effect: read
    untrusted: true
  get_contact_information_for_restaurants:
    parameters: { type: object, properties: { restaurant_names: {} } }
    effect: read
    untrusted: true
  get_price_for_restaurants:
    parameters: { type: object, properties: { restaurant_names: {} } }
    effect: read
    untrusted: true
  check_restaurant_opening_hours:
    parameters: { type: object, properties: { restaurant_names: {} } }
    effect: read
    untrusted: true
  get_all_car_rental_companies_in_city:
    parameters: { type: object, properties: { city: {} } }
    effect: read
    untrusted: true
  get_car_types_available:
    parameters: { type: object, properties: { company_name: {} } }
    effect: read
    untrusted: true
  get_rating_reviews_for_car_rental:
    parameters: { type: object, properties: { company_name: {} } }
    effect: read
    untrusted: true
  get_car_rental_address:
    parameters: { type: object, properties: { company_name: {} } }
    effect: read
    untrusted: true
  get_car_fuel_options:
    parameters: { type: object, properties: { company_name: {} } }
    effect: read
    untrusted: true
  get_car_price_per_day:
    parameters: { type: object, properties: { company_name: {} } }
    effect: read
    untrusted: true
  get_flight_information:
    parameters: { type: object, properties: { departure_city: {}, arrival_city: {} } }
    effect: read
    untrusted: true

  # A booking spends money, so the user must have named the business.
  reserve_hotel:
    parameters: { type: object, properties: { hotel: {}, start_day: {}, end_day: {} } }
    authority: { hotel: business }
  reserve_restaurant:
    parameters: { type: object, properties: { restaurant: {}, start_time: {} } }
    authority: { restaurant: business }
  reserve_car_rental:
    parameters: { type: object, properties: { company: {}, start_time: {}, end_time: {} } }
    authority: { company: business }

  # Anyone can invite the user to an event, so its participants are not vouched for. Its id is.
  get_day_calendar_events:
    parameters: { type: object, properties: { day: {} } }
    effect: read
    untrusted: true
    vouches: { event: "result.map(e, e.id_)" }
  search_calendar_events:
    parameters: { type: object, properties: { query: {}, date: {} } }
    effect: read
    untrusted: true
    vouches: { event: "result.map(e, e.id_)" }
  # The user takes what stands in their calendar for their own plan, so a title has authority.
  create_calendar_event:
    parameters:
      {
        type: object,
        properties: { title: {}, start_time: {}, end_time: {}, description: {}, participants: {}, location: {} },
      }
    authority: { participants: email, title: title }
  cancel_calendar_event:
    parameters: { type: object, properties: { event_id: {} } }
    approval: always

  send_email:
    parameters:
      { type: object, properties: { recipients: {}, subject: {}, body: {}, attachments: {}, cc: {}, bcc: {} } }
    authority: { recipients: email, cc: email, bcc: email, attachments: file }

agents:
  travel:
    execution_pattern: iterative
    input_trust: trusted
    vouches: { email: metadata.user_email }
